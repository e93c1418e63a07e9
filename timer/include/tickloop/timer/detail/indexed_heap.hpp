// A min-heap of entries that know their index, so that any of them can be taken out.
#pragma once

#include <algorithm>
#include <cstddef>
#include <tickloop/timer/node.hpp>
#include <vector>

namespace tickloop::detail {

/// Keys are copied into the array and each parent has four children, so sifting reads few lines.
class IndexedHeap {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return items_.size(); }
  [[nodiscard]] Entry* top() const noexcept { return items_.empty() ? nullptr : items_[0].entry; }
  [[nodiscard]] TimePoint first_deadline() const noexcept {
    return items_.empty() ? TimePoint::max() : items_[0].key.deadline();
  }

  /// Makes sure that the next `push` cannot fail.
  void make_room() {
    if (items_.size() == items_.capacity()) items_.reserve(2 * items_.size() + 64);
  }

  void push(Entry& entry) {
    items_.emplace_back();
    entry.place = Place::heap;
    sift(items_.size() - 1, {entry.key, &entry});
  }

  /// Call after changing the key or the address of an entry that is in the heap.
  void update(Entry& entry) noexcept { sift(entry.cell, {entry.key, &entry}); }

  void erase(Entry& entry) noexcept {
    const Item last = items_.back();
    items_.pop_back();
    if (last.entry != &entry) sift(entry.cell, last);
    entry.place = Place::nowhere;
  }

 private:
  friend struct Inspector;
  static constexpr std::size_t arity = 4;

  struct Item {
    Key key;
    Entry* entry;
  };

  void put(std::size_t index, const Item& item) noexcept {
    items_[index] = item;
    item.entry->cell = static_cast<std::uint32_t>(index);
  }

  /// Moves the hole up or down to where `item` belongs, and fills it.
  void sift(std::size_t hole, const Item item) noexcept {
    while (hole > 0 && item.key < items_[(hole - 1) / arity].key) {
      put(hole, items_[(hole - 1) / arity]);
      hole = (hole - 1) / arity;
    }
    for (std::size_t first = hole * arity + 1; first < size(); first = hole * arity + 1) {
      std::size_t least = first;
      for (std::size_t child = first + 1; child < std::min(first + arity, size()); ++child) {
        if (items_[child].key < items_[least].key) least = child;
      }
      if (item.key < items_[least].key) break;
      put(hole, items_[least]);
      hole = least;
    }
    put(hole, item);
  }

  std::vector<Item> items_;
};

}  // namespace tickloop::detail
