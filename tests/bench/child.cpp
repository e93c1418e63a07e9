#include "child.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <ctime>

#include "bench.hpp"

namespace bench {

Child::Child(const std::string& program, const std::string& arguments, const std::string& name) {
  const std::string command =
      fmt::format("exec -a '{}' '{}' {}", name.empty() ? program : name, program, arguments);
  std::array<int, 2> ends{};
  require(::pipe2(ends.data(), O_CLOEXEC) == 0, "cannot make a pipe");
  pid_ = ::fork();
  require(pid_ >= 0, "cannot fork");
  if (pid_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(ends[1], STDOUT_FILENO);
    ::execlp("bash", "bash", "-c", command.c_str(), nullptr);
    ::_exit(127);
  }
  ::close(ends[1]);
  output_ = ::fdopen(ends[0], "r");
}

Child::~Child() {
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
  std::fclose(output_);
}

std::string Child::line(std::string_view text) {
  for (std::array<char, 512> next{}; std::fgets(next.data(), next.size(), output_) != nullptr;) {
    const std::size_t at = std::string_view(next.data()).find(text);
    if (at != std::string_view::npos) return next.data() + at + text.size();
  }
  throw std::runtime_error(fmt::format("a program ended without printing \"{}\"", text));
}

std::uint16_t Child::port() {
  return static_cast<std::uint16_t>(std::stoi(line("listening on 127.0.0.1:")));
}

double Child::cpu_seconds() const {
  clockid_t clock{};
  timespec time{};
  require(::clock_getcpuclockid(pid_, &clock) == 0 && ::clock_gettime(clock, &time) == 0,
          "cannot read a program's CPU time");
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

}  // namespace bench
