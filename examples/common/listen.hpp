// Where an example server listens: at an address, or on a socket that it has inherited.
#pragma once

#include <optional>
#include <tickloop/net/server.hpp>

namespace example {

/// `Flags::add` fills this in from `--listen` or `--listen-fd`.
class Listen {
 public:
  explicit Listen(tickloop::Address default_address) : address_(std::move(default_address)) {}

  /// Both throw `std::invalid_argument` if the other has been called. `inherit` also throws it
  /// unless `fd` is a listening stream socket. Call it before making a loop, which would take the
  /// number of a descriptor that is not open.
  void set_address(tickloop::Address address);
  void inherit(int fd);

  [[nodiscard]] const tickloop::Address& address() const { return address_; }
  /// The descriptor to take over in place of listening at the address, if there is one.
  [[nodiscard]] std::optional<int> inherited() const { return fd_; }

  /// Call this first if `serve` is to be called more than once, for a loop on each thread.
  void share();
  /// Makes a server, and throws what that throws. The first takes over the inherited descriptor,
  /// so make them all before you run any.
  [[nodiscard]] tickloop::Server serve(tickloop::Loop& loop, tickloop::Handlers handlers,
                                       const tickloop::ConnectionOptions& connection_options,
                                       tickloop::ServerOptions server_options = {});

 private:
  tickloop::Address address_;
  std::optional<int> fd_;
  bool address_given_ = false;
  bool shared_ = false;
  bool fd_taken_ = false;
};

}  // namespace example
