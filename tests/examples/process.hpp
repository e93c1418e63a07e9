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

  Peer out;
  Peer err;

 private:
  pid_t pid_ = 0;
};

/// What a line of shell prints. It must succeed.
std::string shell(const std::string& command);
bool installed(const std::string& program);

}  // namespace test
