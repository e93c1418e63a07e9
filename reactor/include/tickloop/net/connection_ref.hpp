// A way to find a connection later, if it is still there.
#pragma once

#include <compare>
#include <functional>
#include <memory>

namespace tickloop {

class Connection;
namespace detail {
struct Anchor;
class Usage;
}  // namespace detail

/// A weak reference, from `Connection::ref`. Any thread may copy, compare, hash and destroy it;
/// only the loop's thread may follow it. One that is taken in its connection's `on_data` or
/// `on_end` promises a reply: the connection is in use until it or a copy is followed with `get`,
/// or all are destroyed. Never throws.
class ConnectionRef {
 public:
  /// Refers to nothing.
  ConnectionRef() noexcept = default;

  /// The connection, or null once its `on_close` has returned or its owner is destroyed.
  /// Loop thread only.
  [[nodiscard]] Connection* get() const noexcept;
  /// Whether `get` would give a connection. Loop thread only.
  explicit operator bool() const noexcept;

  /// References are equal if they came from one connection, even after it has closed.
  friend bool operator==(const ConnectionRef& a, const ConnectionRef& b) noexcept {
    return a.anchor_ == b.anchor_;
  }
  /// An order for maps.
  friend std::strong_ordering operator<=>(const ConnectionRef& a, const ConnectionRef& b) noexcept {
    return a.anchor_ <=> b.anchor_;
  }

 private:
  friend detail::Usage;
  friend std::hash<ConnectionRef>;

  std::shared_ptr<detail::Anchor> anchor_;
};

}  // namespace tickloop

template <>
struct std::hash<tickloop::ConnectionRef> {
  std::size_t operator()(const tickloop::ConnectionRef& ref) const noexcept {
    return std::hash<decltype(ref.anchor_)>()(ref.anchor_);
  }
};
