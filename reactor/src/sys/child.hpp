// Starting, signalling and reaping a child process.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "sys/descriptor.hpp"
#include "sys/fork.hpp"

namespace tickloop::detail {

struct Launch {
  std::span<const std::string> command;
  std::string_view directory;
  std::span<const std::string> environment;  // Each is "NAME=value", or a name to remove.
  bool clear_environment = false;
  bool own_group = false;
  /// What becomes each of the child's standard descriptors, in order, or -1 to leave it.
  std::array<int, 3> streams{-1, -1, -1};
};

/// Its pid, and so its group's id, cannot go to another process until we `reap` it. In a forked
/// process it is not our child, and no call does anything.
class Child {
 public:
  /// How it ended. Neither is set if something else has reaped it.
  struct End {
    std::optional<int> code;
    std::optional<int> signal;
  };

  /// Throws `std::system_error`, whose text does not name the program, and `std::bad_alloc`.
  explicit Child(const Launch& launch);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  /// Kills and reaps it, if that is still to do. One that is slow to die is left to a thread.
  ~Child();

  [[nodiscard]] pid_t pid() const noexcept { return pid_; }
  /// It becomes readable when the child ends.
  [[nodiscard]] int fd() const noexcept { return pidfd_.get(); }
  [[nodiscard]] bool is_ours() const noexcept { return !reaped_ && !fork_.forked(); }

  /// Signals the child, or its group if it has its own. SIGKILL, which leaves it no way
  /// to end its descendants, goes to those that /proc lists too. False if there was nobody to get
  /// it.
  bool signal(int number) const noexcept;
  /// Empty while it runs. This does not reap it.
  [[nodiscard]] std::optional<End> end() noexcept;
  /// If it has ended, kills what is left of its own group, and frees the pid. False if it has not.
  bool reap() noexcept;

 private:
  pid_t pid_ = 0;
  Descriptor pidfd_;
  ForkDetector fork_;
  bool own_group_;
  bool reaped_ = false;
};

/// For a child's stream that is to be empty or thrown away. Throws `std::system_error`.
Descriptor open_null_device();

}  // namespace tickloop::detail
