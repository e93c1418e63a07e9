// The part of a timer that a queue keeps track of.
#pragma once

#include <chrono>
#include <cstdint>

namespace tickloop {

/// A length of time, in nanoseconds.
using Duration = std::chrono::nanoseconds;
/// A reading of `std::chrono::steady_clock`.
using TimePoint = std::chrono::time_point<std::chrono::steady_clock, Duration>;

namespace detail {

/// The order in which timers run. It is plain numbers so that an array of keys needs no zeroing.
struct Key {
  std::int64_t nanoseconds;
  std::uint64_t sequence;

  [[nodiscard]] TimePoint deadline() const noexcept { return TimePoint(Duration(nanoseconds)); }

  friend bool operator<(const Key& a, const Key& b) noexcept {
    return a.nanoseconds != b.nanoseconds ? a.nanoseconds < b.nanoseconds : a.sequence < b.sequence;
  }
};

inline Key make_key(TimePoint deadline, std::uint64_t sequence) noexcept {
  return {deadline.time_since_epoch().count(), sequence};
}

enum class Place : std::uint8_t { nowhere, slot, fresh, run, heap, tree };

/// Where a timer is in its queue.
struct Position {
  std::uint32_t cell = 0;  // This is its cell in a slot or run, or its index in a heap.
  std::uint16_t slot = 0;
  Place place = Place::nowhere;
  std::uint8_t tag = 0;  // This byte would be padding. The queues leave it to the node's owner.
};

/// What the queues read and write. A stop does not read the key, so that comes last, where it may
/// be in another cache line.
struct Entry : Position {
  Key key{};
};

struct Access;
struct Inspector;  // The tests define this, to check invariants.

}  // namespace detail

/// Derive from this to put your own type in a timer queue, and `static_cast` what comes out.
/// A queue holds the node's address: stop the node before destroying it, unless the queue is not
/// used again. A node is in one queue at a time, and belongs to that queue's thread. Never throws.
class TimerNode : private detail::Entry {
 public:
  TimerNode() = default;
  TimerNode(const TimerNode&) = delete;
  TimerNode& operator=(const TimerNode&) = delete;
  ~TimerNode() = default;

  /// Whether the node is in a queue.
  [[nodiscard]] bool active() const noexcept { return place != detail::Place::nowhere; }
  /// The deadline that it was last started with.
  [[nodiscard]] TimePoint deadline() const noexcept { return key.deadline(); }

 private:
  friend detail::Access;
};

namespace detail {

struct Access {
  static Entry& entry(TimerNode& node) noexcept { return node; }
  static const Entry& entry(const TimerNode& node) noexcept { return node; }
  static TimerNode* node(Entry* entry) noexcept { return static_cast<TimerNode*>(entry); }
};

}  // namespace detail
}  // namespace tickloop
