// Forks a scenario at random moments. One of the two processes goes on with it, and must notice
// nothing. The other is a bystander, which sleeps, drops or cancels its copy, or uses it too late.
#pragma once

#include <list>

#include "stream/model/link.hpp"

namespace test::model {

class Forks {
 public:
  /// The program's objects. `drop_socket` drops a session's own, and is false if there is none.
  struct Copy {
    std::optional<Loop>& loop;
    Server& server;
    const ConnectionRef& connection;
    std::function<bool()> drop_socket = [] { return false; };
  };

  /// Unless it is `enabled`, it never forks. If it is, this process may end with the scenario.
  Forks(Random& random, Link& link, bool enabled, Copy copy)
      : random_(random), link_(link), copy_(std::move(copy)), left_(enabled ? 3 : 0) {}
  ~Forks();

  /// Perhaps forks. If so, it returns what it did, in the process that is to go on.
  std::string maybe_fork(bool child_may_go_on = true);
  /// Lets the bystanders use their copies, if we have used ours since they were made.
  void let_bystanders_try();
  /// Has every bystander drop its copy.
  void dismiss_bystanders();
  [[nodiscard]] bool has_forked() const { return !bystanders_.empty(); }
  /// A bystander's handlers must not check anything, nor act as the peer.
  [[nodiscard]] bool is_bystander() const { return is_bystander_; }

 private:
  enum class Act : char { sleep, drop, cancel, use };

  struct Bystander {
    Fd orders;
    pid_t pid;  // It is zero for a parent.
    std::uint64_t written_at_fork;
  };

  [[noreturn]] void stand_by(const Fd& orders, pid_t heir);
  void perform(Act act);
  static void order(const Bystander& bystander, Act act);

  Random& random_;
  Link& link_;
  Copy copy_;
  int left_;
  std::list<Bystander> bystanders_;
  bool is_bystander_ = false;
};

}  // namespace test::model
