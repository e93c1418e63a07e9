// Owning a socket, and setting it up.
#pragma once

#include <atomic>
#include <cstdint>
#include <tickloop/net/address.hpp>
#include <tickloop/time.hpp>

#include "sys/descriptor.hpp"

namespace tickloop::detail {

/// Whose a socket is, as this process sees it. custody.cpp has the rules.
enum class Custody : std::uint8_t {
  sole,       // We have made it or used it since the last fork.
  shared,     // We have forked, and no process has used it since.
  contested,  // The same, and a child has taken a loop over, so it may mean to use it.
  inherited,  // We are a child, and no process has used it since the fork.
  given_up,   // Another process has used it, or we have left it to the others.
};

class Socket {
 public:
  Socket() noexcept = default;
  explicit Socket(Descriptor fd) noexcept;
  /// A new, non-blocking socket of `type`, for a numeric address. `kernel` is null for Linux.
  Socket(Kernel* kernel, const Address& address, int type);
  Socket(Socket&& other) noexcept { *this = std::move(other); }
  Socket& operator=(Socket&& other) noexcept;
  ~Socket() { give_up(); }

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }
  /// Lets go of the descriptor without closing it.
  void release() noexcept { fd_.release(); }

  [[nodiscard]] Custody custody() const noexcept;
  /// Whether it was open at a fork, so that closing our copy may not close it.
  [[nodiscard]] bool has_copies() const noexcept {
    return was_shared_ || !(is_sole() || is_simulated());
  }

  // The library's handlers for `fork` call these two.
  static void before_fork() noexcept;
  static void after_fork() noexcept;
  /// Tells our ancestors that we have taken one of their loops over.
  static void announce_heir() noexcept;

 protected:
  /// Comes before every use. False if the socket has been given up.
  [[nodiscard]] bool take_custody() noexcept { return is_sole() || claim(); }
  void give_up() noexcept;
  void note_copies() noexcept { was_shared_ = true; }
  /// Has the last copy's close reset the connection, unless some process goes on to use it.
  void reset_unless_used() noexcept;

 private:
  [[nodiscard]] bool is_sole() const noexcept {
    return batch_ == newest_batch.load(std::memory_order_relaxed);
  }
  /// A fork copies a simulated kernel whole, so its sockets are never shared, and join no batch.
  [[nodiscard]] bool is_simulated() const noexcept { return Kernel::of(fd()) != nullptr; }
  void join_newest_batch() noexcept;
  bool claim() noexcept;

  static std::atomic<std::uint16_t> newest_batch;

  Descriptor fd_;
  std::uint16_t batch_ = 0;  // It is zero once the socket is given up.
  bool was_shared_ = false;
};

void set_option(int fd, int level, int name, int value, const Address& subject);
/// Does nothing for a Unix socket. With `keepalive`, the kernel probes a silent peer, and gives up
/// after about that long. It does not probe while output is waiting, so `Deadlines` covers that.
void set_tcp_options(int fd, bool no_delay, Duration keepalive, const Address& subject);
/// Makes `close` send a reset in place of a FIN, or undoes that.
void set_reset_on_close(int fd, bool reset) noexcept;
[[nodiscard]] bool resets_on_close(int fd) noexcept;

// These are for a descriptor that the program gives us. `call` is for the error's message.

/// Whether it is standard input, output or error, whose numbers the library never frees.
constexpr bool is_standard(int fd) noexcept { return fd >= 0 && fd <= STDERR_FILENO; }
/// Such as "standard input" or "descriptor 5".
std::string name_of_descriptor(int fd);
[[nodiscard]] bool is_socket(int fd) noexcept;
void require_stream_socket(int fd, std::string_view call);
void require_listener(int fd, std::string_view call);
/// Makes it non-blocking, and closed on exec, as ours are.
void make_nonblocking(int fd);

}  // namespace tickloop::detail
