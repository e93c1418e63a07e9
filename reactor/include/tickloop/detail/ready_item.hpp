// An entry in a loop's ready queue.
#pragma once

#include <tickloop/detail/intrusive_list.hpp>

namespace tickloop::detail {

/// Work that the library wants to do next. Unlinking or destroying the item cancels it.
class ReadyItem : public ListLink<ReadyItem> {
 public:
  /// The item has left the queue when this is called, so it may queue itself again.
  virtual void on_ready() = 0;

 protected:
  ~ReadyItem() = default;
};

}  // namespace tickloop::detail
