// Lets an object be destroyed by one of its own handlers.
#pragma once

#include <cstddef>

namespace tickloop::detail {

/// The owner calls `release` in place of `delete`, and every entry from the loop holds a `Guard`.
/// The sockets close at once, and the object, with the handlers' captures, lasts until the last
/// guard is gone.
class Lifeline {
 public:
  class Guard {
   public:
    explicit Guard(Lifeline& object) noexcept : object_(object) { ++object.guards_; }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() {
      if (--object_.guards_ == 0 && object_.untidy_) object_.tidy();
    }

   private:
    Lifeline& object_;
  };

  Lifeline() = default;
  Lifeline(const Lifeline&) = delete;
  Lifeline& operator=(const Lifeline&) = delete;
  virtual ~Lifeline() = default;

  void release() noexcept {
    const Guard guard(*this);
    released_ = untidy_ = true;
    close_sockets();
  }

 protected:
  void sweep_later() noexcept { untidy_ = true; }

 private:
  void tidy() noexcept;
  virtual void close_sockets() noexcept = 0;
  /// Frees whatever had to wait until no handler was running.
  virtual void sweep() noexcept {}

  std::size_t guards_ = 0;
  bool untidy_ = false;
  bool released_ = false;
};

}  // namespace tickloop::detail
