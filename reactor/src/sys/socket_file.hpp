// The file that binding a Unix socket makes.
#pragma once

#include <sys/stat.h>

#include <string>

#include "sys/descriptor.hpp"
#include "sys/fork.hpp"

namespace tickloop::detail {

/// It holds the file's folder open, so it finds the file after the process has changed directory.
class SocketFile {
 public:
  /// Removes the file at `path` if it is a socket's, and that socket is gone.
  static void remove_if_stale(const std::string& path, int type);

  /// `type` is the socket's, such as SOCK_STREAM. A file that cannot be found is never removed.
  SocketFile(const std::string& path, int type);
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  /// Removes the file, unless it has been replaced or some process still has the socket open. So
  /// close the socket first.
  ~SocketFile();

  void set_mode(unsigned mode) const;
  /// Another process may have been given the socket, other than by a fork.
  void mark_shared() noexcept { shared_ = true; }

 private:
  [[nodiscard]] int folder() const noexcept { return folder_ ? folder_.get() : AT_FDCWD; }
  [[nodiscard]] bool is_unused() const noexcept;

  std::string path_;
  std::string name_;
  Descriptor folder_;
  struct stat file_ {};
  int type_;
  std::uint16_t fork_epoch_ = ForkDetector::epoch();
  bool shared_ = false;
};

}  // namespace tickloop::detail
