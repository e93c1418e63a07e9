// Runs a real program, and reads what it prints.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace bench {

inline std::string example_path(const std::string& name) { return TICKLOOP_EXAMPLES "/" + name; }

/// The program is killed when this is destroyed, or if the benchmark dies first.
class Child {
 public:
  /// `program` is a path, or is looked up on the PATH. bash reads `arguments`. The program is told
  /// that it is called `name`, if there is one.
  Child(const std::string& program, const std::string& arguments, const std::string& name = "");
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// The rest of the next line that contains `text`. Throws if the output ends first.
  std::string line(std::string_view text);
  /// The port that one of our servers announces in its first line.
  std::uint16_t port();
  /// The CPU time that all its threads have used, in the kernel and out of it.
  [[nodiscard]] double cpu_seconds() const;
  [[nodiscard]] pid_t pid() const { return pid_; }

 private:
  pid_t pid_ = 0;
  std::FILE* output_ = nullptr;
};

}  // namespace bench
