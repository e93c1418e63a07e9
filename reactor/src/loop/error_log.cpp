#include "loop/error_log.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "sys/sigpipe.hpp"

namespace tickloop::detail {
namespace {

bool standard_error_takes_a_line() noexcept {
  // If the program has closed it, its number may now be one of our sockets. Those are all closed on
  // exec, which a real standard error cannot be.
  if (::fcntl(STDERR_FILENO, F_GETFD) != 0) return false;
  pollfd entry{STDERR_FILENO, POLLOUT, 0};
  return ::poll(&entry, 1, 0) == 1 && entry.revents == POLLOUT;
}

/// False if it was not written. It neither waits for room nor raises SIGPIPE.
bool print(std::string_view line) noexcept {
  if (!standard_error_takes_a_line()) return false;
  const auto write = [&] { return ::write(STDERR_FILENO, line.data(), line.size()); };
  return without_sigpipe(line.size(), write) >= 0;
}

}  // namespace

void ErrorLog::set_handler(Handler handler) {
  handler_ = handler ? std::make_shared<Handler>(std::move(handler)) : nullptr;
}

void ErrorLog::report(const std::system_error& error, TimePoint now, const Kernel* kernel,
                      Unhandled unhandled) {
  if (const auto handler = handler_) return (*handler)(error);
  if (unhandled == Unhandled::ignore) return;
  if (now < quiet_until_) return static_cast<void>(++left_out_);
  quiet_until_ = later_by(now, std::chrono::seconds(1));

  // The error may be a lack of memory, so the line is made on the stack.
  std::array<char, 640> line{};
  const std::string_view message = std::string_view(error.what()).substr(0, 400);
  char* end = fmt::format_to(line.data(), "tickloop: ");
  if (kernel != nullptr) {
    end = fmt::format_to(end, "{:.64} at {:.6f} s: ", kernel->host_name(),
                         std::chrono::duration<double>(now.time_since_epoch()).count());
  }
  end = std::copy(message.begin(), message.end(), end);
  if (left_out_ > 0) end = fmt::format_to(end, " ({} more left out)", left_out_);
  // The name of a Unix socket may hold any byte, and a stranger may have chosen it.
  std::replace_if(
      line.data(), end, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, '?');
  *end++ = '\n';
  left_out_ = print({line.data(), end}) ? 0 : left_out_ + 1;
}

}  // namespace tickloop::detail
