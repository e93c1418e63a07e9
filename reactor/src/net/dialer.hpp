// One attempt to connect: look the name up, then try each address in turn.
#pragma once

#include <memory>
#include <optional>
#include <tickloop/net/address.hpp>
#include <tickloop/timer.hpp>
#include <tickloop/watcher.hpp>
#include <vector>

#include "base/descriptor.hpp"

namespace tickloop::detail {

/// Destroying it drops the attempt. It calls one of its callbacks, once, from the loop, and that
/// callback may destroy it.
class Dialer {
 public:
  using Connected = Callback<void(Descriptor, const Address&)>;
  using Failed = Callback<void(const std::system_error&)>;

  Dialer(Loop& loop, Address address, Duration timeout, Connected connected, Failed failed);
  Dialer(const Dialer&) = delete;
  Dialer& operator=(const Dialer&) = delete;
  ~Dialer() { *self_ = nullptr; }

  /// Begins the attempt. A callback may run before it returns.
  void start();

 private:
  enum class Stage : std::uint8_t { resolving, connecting };

  struct Lookup {
    std::vector<Address> addresses;
    std::optional<std::system_error> error;
  };

  void on_timer();
  void on_lookup(Lookup lookup);
  void try_next();
  void on_ready();
  void set_timeout();
  void record_error(const std::system_error& error);
  void record_error(int error);

  Address address_;
  Duration timeout_;
  Connected connected_;
  Failed failed_;
  Stage stage_ = Stage::resolving;
  std::shared_ptr<Dialer*> self_;  // how a look-up that ends late learns that we are gone
  std::vector<Address> addresses_;
  std::size_t tried_ = 0;
  std::optional<std::system_error> first_error_;
  Descriptor socket_;
  Watcher watcher_;
  Timer timer_;
};

}  // namespace tickloop::detail
