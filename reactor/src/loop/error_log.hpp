// Where an error goes if the server, client or socket that met it has no `on_error`.
#pragma once

#include <cstdint>
#include <memory>
#include <system_error>
#include <tickloop/callback.hpp>
#include <tickloop/time.hpp>

namespace tickloop::detail {

class ErrorLog {
 public:
  using Handler = Callback<void(const std::system_error&)>;

  /// What to do with an error if the loop has no handler either.
  enum class Unhandled : std::uint8_t { print, ignore };

  /// Throws `std::bad_alloc`.
  void set_handler(Handler handler);
  void close() noexcept { handler_.reset(); }

  /// Throws what the handler throws. The handler may replace itself, or destroy the loop.
  void report(const std::system_error& error, TimePoint now, Unhandled unhandled);

 private:
  std::shared_ptr<Handler> handler_;
  TimePoint quiet_until_ = TimePoint::min();
  std::uint64_t left_out_ = 0;
};

}  // namespace tickloop::detail
