#include "sys/pipe_end.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <termios.h>

#include <climits>
#include <cstdio>

namespace tickloop::detail {
namespace {

bool epoll_takes(int fd) {
  Epoll trial;
  trial.renew(nullptr);
  return trial.control(Epoll::Change::add, fd) != EPERM;
}

}  // namespace

Descriptor duplicate(int fd) {
  const std::string subject = name_of_descriptor(fd);
  return Descriptor(checked(::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "fcntl", subject));
}

bool is_one_socket(int first, int second) noexcept {
  struct stat64 one {};
  struct stat64 other {};
  return ::fstat64(first, &one) == 0 && S_ISSOCK(one.st_mode) && ::fstat64(second, &other) == 0 &&
         one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

Io access_of(int fd) {
  const std::string subject = name_of_descriptor(fd);
  // If the program began without a standard descriptor, its number may now be one of ours. Those
  // are all closed on exec, which one that was inherited cannot be.
  if (is_standard(fd) && checked(::fcntl(fd, F_GETFD), "adopt", subject) != 0)
    throw system_failure(EBADF, "adopt", subject);
  const int mode = checked(::fcntl(fd, F_GETFL), "adopt", subject) & O_ACCMODE;
  return mode == O_RDONLY ? Io::read : mode == O_WRONLY ? Io::write : Io::read | Io::write;
}

int empty_descriptor(int fd, int flags) noexcept {
  const Descriptor nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  return nothing && ::dup3(nothing.get(), fd, flags) >= 0 ? 0 : errno;
}

PipeEnd::PipeEnd(int fd, Io direction) : standard_(detail::is_standard(fd) ? fd : -1) {
  const std::string subject = name_of_descriptor(fd);
  if (!(access_of(fd) & direction)) {
    const char* use = direction == Io::read ? " for reading" : " for writing";
    throw system_failure(EBADF, "adopt", subject + use);
  }
  struct stat64 status {};
  checked(::fstat64(fd, &status), "fstat", subject);
  if (S_ISDIR(status.st_mode)) throw system_failure(EISDIR, "adopt", subject);
  // What the program has printed so far must come before what it sends.
  if (fd == STDOUT_FILENO) std::fflush(stdout);
  owned_ = duplicate(fd);
  fd_ = owned_.get();

  has_writer_ = S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode);
  pollable_ = has_writer_ || epoll_takes(fd_);
  int number = 0;
  const bool is_terminal = S_ISCHR(status.st_mode) && ::isatty(fd_) == 1;
  is_master_ = is_terminal && os::ioctl(fd_, TIOCGPTN, &number) == 0;
  if (S_ISSOCK(status.st_mode)) {
    require_stream_socket(fd, "adopt");
    way_ = Way::socket;
  } else if (is_master_ && !is_standard()) {
    make_nonblocking(fd_);  // Opening it again would make a new terminal, and no shell shares it.
  } else if (pollable_ && !((has_writer_ || (is_terminal && !is_master_)) && reopen(direction))) {
    way_ = Way::polled;
  }
}

bool PipeEnd::reopen(Io direction) noexcept {
  std::array<char, 32> path{};
  fmt::format_to(path.data(), "/proc/self/fd/{}", fd_);
  const int flags =
      (direction == Io::read ? O_RDONLY : O_WRONLY) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  Descriptor own(::open(path.data(), flags));
  // After `su`, our own terminal is another user's file, but we can still open it by this name.
  if (!own && !has_writer_ && ::tcgetsid(fd_) == ::getsid(0))
    own = Descriptor(::open("/dev/tty", flags));
  // A named pipe that is opened once its writers have gone never reports that they have.
  if (!own || detail::is_standard(own.get()) || is_hung_up()) return false;
  owned_ = std::move(own);
  fd_ = owned_.get();
  return true;
}

PipeEnd PipeEnd::make(Io direction, Descriptor& other_end) {
  std::array<int, 2> numbers{};
  checked(::pipe2(numbers.data(), O_CLOEXEC), "pipe2");
  std::array<Descriptor, 2> ends{Descriptor(numbers[0]), Descriptor(numbers[1])};
  for (Descriptor& end : ends) {
    if (detail::is_standard(end.get())) end = duplicate(end.get());
  }
  if (direction == Io::write) std::swap(ends[0], ends[1]);
  checked(::fcntl(ends[0].get(), F_SETFL, O_NONBLOCK), "fcntl");
  PipeEnd ours;
  ours.fd_ = ends[0].get();
  ours.owned_ = std::move(ends[0]);
  other_end = std::move(ends[1]);
  return ours;
}

int PipeEnd::poll(short events, int milliseconds) const noexcept {
  pollfd entry{fd_, events, 0};
  return ::poll(&entry, 1, milliseconds) == 1 ? entry.revents : 0;
}

Transfer PipeEnd::read(std::span<char> buffer) const noexcept {
  if (way_ == Way::socket) return Transfer::of(os::recv(fd_, buffer.data(), buffer.size()));
  if (way_ == Way::polled && poll(POLLIN) == 0) return {.would_block = true};
  const Transfer got = Transfer::of(::read(fd_, buffer.data(), buffer.size()));
  // That is how a master hears that the other side has been closed.
  return is_master_ && got.error == EIO ? Transfer() : got;
}

Transfer PipeEnd::write(std::span<iovec> segments) const noexcept {
  if (way_ == Way::socket) {
    msghdr message{};
    message.msg_iov = segments.data();
    message.msg_iovlen = segments.size();
    return Transfer::of(os::sendmsg(fd_, &message));
  }
  if (way_ == Way::polled) {
    if (poll(POLLOUT) == 0) return {.would_block = true};
    segments = segments.first(1);
    segments[0].iov_len = std::min<std::size_t>(segments[0].iov_len, PIPE_BUF);
  }
  std::size_t size = 0;
  for (const iovec& segment : segments) size += segment.iov_len;
  return Transfer::of(without_sigpipe(
      size, [&] { return ::writev(fd_, segments.data(), static_cast<int>(segments.size())); }));
}

bool PipeEnd::wait_for_room() const noexcept {
  const int ready = poll(POLLOUT, -1);
  return ready == POLLOUT || (ready == 0 && errno == EINTR);
}

std::size_t PipeEnd::unread() const noexcept {
  int bytes = 0;
  return os::ioctl(fd_, FIONREAD, &bytes) == 0 ? static_cast<unsigned>(bytes) : 0;
}

bool PipeEnd::is_hung_up() const noexcept { return (poll(0) & POLLHUP) != 0; }

int PipeEnd::finish(bool half_close) noexcept {
  int error = 0;
  if (way_ == Way::socket) {
    if ((half_close || !is_standard()) && os::shutdown(fd_, SHUT_WR) < 0) error = errno;
  } else if (is_pipe() && half_close && is_standard()) {
    error = empty_descriptor(standard_, 0);
  }
  // If this fails, the end only waits until the descriptor's owner closes it.
  if (!owned_) empty_descriptor(fd_);
  owned_ = {};
  fd_ = -1;
  return error;
}

void PipeEnd::cut() const noexcept {
  if (way_ == Way::socket) set_reset_on_close(fd_, true);
}

}  // namespace tickloop::detail
