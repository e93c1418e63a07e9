// Runs a real program.
#pragma once

#include "support/peer.hpp"

namespace test {

class Process {
 public:
  /// The first word is one of our examples, or is looked up on the PATH.
  explicit Process(std::vector<std::string> words);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Kills it if it is still running.
  ~Process();

  static std::string path_of(const std::string& example) { return TICKLOOP_EXAMPLES "/" + example; }

  /// The address in a server's first line.
  Address address();
  /// Waits for it to end, after sending `signal` unless that is zero. Returns its exit status.
  int finish(int signal = 0);
  void signal(int number) const { ::kill(pid_, number); }
  /// The processor time that it has used so far.
  [[nodiscard]] Duration cpu_time() const;
  [[nodiscard]] std::size_t resident_bytes() const;

  Peer out;
  Peer err;

 private:
  pid_t pid_ = 0;
};

/// A library for LD_PRELOAD, which injects a fault into a real program. It needs `cc`.
class Preload {
 public:
  /// Compiles `source`, which is C.
  explicit Preload(const std::string& source);
  Preload(const Preload&) = delete;
  Preload& operator=(const Preload&) = delete;
  ~Preload() { ::unlink(path_.c_str()); }

  /// The words that run an example with this library loaded.
  [[nodiscard]] std::vector<std::string> command(std::vector<std::string> words) const;

 private:
  std::string path_ = testing::TempDir() + fmt::format("tickloop-{}.so", ::getpid());
};

/// The words that run an example after a line of shell, such as a `ulimit` or a redirection.
std::vector<std::string> after_shell(const std::string& line, std::vector<std::string> words);

/// Expects the program to end by itself with status 1 and one line that contains `cause`.
void expect_failure(Process& process, std::string_view cause);

/// What a line of shell prints. It must succeed.
std::string shell(const std::string& command);
bool installed(const std::string& program);

}  // namespace test
