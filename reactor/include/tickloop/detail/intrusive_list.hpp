// A doubly linked list whose links are inside its elements, so that linking never allocates.
#pragma once

#include <memory>
#include <utility>

namespace tickloop::detail {

template <class T, class Tag>
class IntrusiveList;

/// Derive from this to be an element. An object that is in several lists at once has one base for
/// each, told apart by `Tag`. An element leaves its list when it is destroyed.
template <class Tag>
class ListLink {
 public:
  ListLink() noexcept = default;
  ListLink(const ListLink&) = delete;
  ListLink& operator=(const ListLink&) = delete;
  ~ListLink() { unlink(); }

  [[nodiscard]] bool linked() const noexcept { return next_ != this; }
  void unlink() noexcept {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }

 private:
  template <class, class>
  friend class IntrusiveList;

  void link_before(ListLink& next) noexcept {
    previous_ = next.previous_;
    next_ = &next;
    previous_->next_ = next.previous_ = this;
  }

  ListLink* previous_ = this;
  ListLink* next_ = this;
};

/// It does not own its elements. An element must be in no list when it is pushed.
template <class T, class Tag = T>
class IntrusiveList {
  using Link = ListLink<Tag>;

 public:
  IntrusiveList() noexcept = default;
  IntrusiveList(const IntrusiveList&) = delete;
  IntrusiveList& operator=(const IntrusiveList&) = delete;
  ~IntrusiveList() { clear(); }

  [[nodiscard]] bool empty() const noexcept { return !head_.linked(); }
  /// The first element, or null if there is none.
  [[nodiscard]] T* first() const noexcept { return element(head_.next_); }
  /// The element after `item`, or null if that is the last.
  [[nodiscard]] T* after(const Link& item) const noexcept { return element(item.next_); }

  /// For a range-based `for`, whose body must leave the current element in the list.
  struct Iterator {
    T& operator*() const noexcept { return static_cast<T&>(*link); }
    void operator++() noexcept { link = link->next_; }
    bool operator==(const Link* end) const noexcept { return link == end; }

    Link* link;
  };
  [[nodiscard]] Iterator begin() const noexcept { return {head_.next_}; }
  [[nodiscard]] const Link* end() const noexcept { return &head_; }

  void push_back(Link& item) noexcept { item.link_before(head_); }
  void push_front(Link& item) noexcept { item.link_before(*head_.next_); }
  /// Unlinks and returns the first element, or returns null.
  T* pop_front() noexcept {
    Link* link = head_.next_;
    link->unlink();
    return element(link);
  }
  /// Moves all of the other list to the end of this one.
  void take_all(IntrusiveList& other) noexcept {
    if (other.empty()) return;
    Link& first = *std::exchange(other.head_.next_, &other.head_);
    Link& last = *std::exchange(other.head_.previous_, &other.head_);
    first.previous_ = std::exchange(head_.previous_, &last);
    first.previous_->next_ = &first;
    last.next_ = &head_;
  }
  void clear() noexcept {
    while (!empty()) head_.next_->unlink();
  }

 private:
  T* element(Link* link) const noexcept { return link == &head_ ? nullptr : static_cast<T*>(link); }

  Link head_;
};

/// Work that the library wants to do next, from a loop's ready queue. Unlinking it cancels it.
class ReadyItem : public ListLink<ReadyItem> {
 public:
  /// The item has left the queue when this is called, so it may queue itself again.
  virtual void on_ready() = 0;

 protected:
  ~ReadyItem() = default;
};

/// News for a loop that any thread can send, once. Unlike a task, sending it needs no memory.
class Notice {
 public:
  /// This is called on the loop's thread.
  virtual void on_delivery() noexcept = 0;

  std::shared_ptr<Notice> next;

 protected:
  ~Notice() = default;
};

}  // namespace tickloop::detail
