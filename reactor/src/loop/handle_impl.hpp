// The hidden part of a handle that one of its own handlers may destroy.
#pragma once

#include <cstddef>

namespace tickloop::detail {

/// The handle calls `release` in place of `delete`, and every entry from the loop holds a
/// `KeepAlive`. So the descriptors close at once, while the object and its handlers' captures last
/// until the running handler has returned.
class HandleImpl {
 public:
  class KeepAlive {
   public:
    explicit KeepAlive(HandleImpl& object) noexcept : object_(object) { ++object.users_; }
    KeepAlive(const KeepAlive&) = delete;
    KeepAlive& operator=(const KeepAlive&) = delete;
    ~KeepAlive() {
      if (--object_.users_ == 0 && object_.has_garbage_) object_.collect();
    }

   private:
    HandleImpl& object_;
  };

  HandleImpl() = default;
  HandleImpl(const HandleImpl&) = delete;
  HandleImpl& operator=(const HandleImpl&) = delete;
  virtual ~HandleImpl() = default;

  void release() noexcept {
    const KeepAlive keep_alive(*this);
    released_ = has_garbage_ = true;
    on_release();
  }

 protected:
  /// Has `free_garbage` called when the last `KeepAlive` ends.
  void free_garbage_later() noexcept { has_garbage_ = true; }

 private:
  void collect() noexcept;
  /// The handle is being destroyed: close the descriptors, and run no further handler.
  virtual void on_release() noexcept = 0;
  /// Frees whatever had to wait until no handler was running.
  virtual void free_garbage() noexcept {}

  std::size_t users_ = 0;
  bool has_garbage_ = false;
  bool released_ = false;
};

}  // namespace tickloop::detail
