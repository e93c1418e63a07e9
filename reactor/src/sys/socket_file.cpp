#include "sys/socket_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include "sys/errors.hpp"

namespace tickloop::detail {
namespace {

/// Connects to `path` with the wrong type of socket, and returns the error. That is EPROTOTYPE if a
/// socket is bound there, and ECONNREFUSED if none is. A live server sees nothing of it.
int probe(std::string_view path, int type) noexcept {
  const Descriptor socket(
      ::socket(AF_UNIX, (type == SOCK_STREAM ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC, 0));
  sockaddr_un target{AF_UNIX, {}};
  path.copy(target.sun_path, sizeof(target.sun_path) - 1);
  if (!socket || ::connect(socket.get(), reinterpret_cast<sockaddr*>(&target), sizeof(target)) < 0)
    return errno;
  return 0;
}

bool same_file(const struct stat& a, const struct stat& b) noexcept {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

}  // namespace

void SocketFile::remove_if_stale(const std::string& path, int type) {
  // A refusal alone would not do, since a regular file refuses too.
  struct stat file {};
  if (::lstat(path.c_str(), &file) < 0 || !S_ISSOCK(file.st_mode)) return;
  if (probe(path, type) == ECONNREFUSED) ::unlink(path.c_str());
}

SocketFile::SocketFile(const std::string& path, int type) : path_(path), type_(type) {
  const std::size_t start = path.rfind('/') + 1;  // This is zero if there is no slash.
  name_ = path.substr(start);
  folder_ = Descriptor(::open((path.substr(0, start) + ".").c_str(), O_PATH | O_CLOEXEC));
  // With no descriptor to spare, the path has to do.
  if (!folder_) name_ = path;
  ::fstatat(folder(), name_.c_str(), &file_, AT_SYMLINK_NOFOLLOW);
}

SocketFile::~SocketFile() {
  struct stat file {};
  if (::fstatat(folder(), name_.c_str(), &file, AT_SYMLINK_NOFOLLOW) < 0) return;
  if (S_ISSOCK(file.st_mode) && same_file(file, file_) && is_unused()) {
    ::unlinkat(folder(), name_.c_str(), 0);
  }
}

bool SocketFile::is_unused() const noexcept {
  if (!shared_ && !ForkDetector::forked_since(fork_epoch_)) return true;
  struct stat file {};
  if (::stat(path_.c_str(), &file) == 0 && same_file(file, file_)) {
    return probe(path_, type_) == ECONNREFUSED;
  }
  // The path no longer leads there, and `connect` takes no folder, so we go through /proc.
  const Descriptor opened(::openat(folder(), name_.c_str(), O_PATH | O_CLOEXEC));
  std::array<char, 32> link{};
  fmt::format_to(link.data(), "/proc/self/fd/{}", opened.get());
  return probe(link.data(), type_) == ECONNREFUSED;
}

void SocketFile::set_mode(unsigned mode) const {
  checked(::fchmodat(folder(), name_.c_str(), mode, 0), "chmod", path_);
}

}  // namespace tickloop::detail
