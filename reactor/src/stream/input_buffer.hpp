// The input that a connection has received and its handler has not taken.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <tickloop/net/input.hpp>

#include "stream/block_pool.hpp"
#include "sys/errors.hpp"

namespace tickloop::detail {

/// What a parser has left. If it has left nothing, these mean nothing.
struct Leftover {
  bool took_some = false;
  bool some_unseen = false;  // There was more than it could be shown.
  bool too_long = false;     // It left more than `max_input`.
  bool lost = false;         // Memory ran out.
};

/// The bytes are in one piece, since a handler sees them as one view. An empty buffer holds no
/// memory, and each byte is moved a constant number of times on average.
class InputBuffer {
 public:
  [[nodiscard]] bool empty() const noexcept { return !block_; }
  [[nodiscard]] std::size_t size() const noexcept { return view().size(); }
  [[nodiscard]] std::string_view view() const noexcept {
    return block_ ? block_->bytes : std::string_view();
  }

  /// False if memory ran out, and then nothing has changed.
  [[nodiscard]] bool append(BlockPool& pool, std::string_view bytes) noexcept;
  void clear(BlockPool& pool) noexcept;

  /// Shows `parser` what we hold, followed by `fresh`, and keeps what it leaves, even if it throws.
  /// It sees at most one byte more than `max_input`, which makes that the same limit however the
  /// bytes were split. `left` must be new.
  template <class Parser>
  void consume(BlockPool& pool, std::string_view fresh, std::size_t max_input, Leftover& left,
               Parser parser) {
    const bool in_place = empty() && fresh.size() <= max_input + 1;
    if (!in_place && !append(pool, fresh)) return static_cast<void>(left.lost = true);
    Input input(in_place ? fresh : view().substr(0, max_input + 1));
    // Without this mark, a long line that arrives in pieces would take quadratic time.
    if (!in_place) input.unsearched_ -= std::min(block_->searched, input.size());
    const Finally keep([&, offered = input.size()] {
      // Usually the parser has taken everything straight from the loop's buffer.
      if (in_place && input.empty()) return;
      left = {input.size() < offered, size() > offered, input.size() > max_input};
      left.lost = !keep_rest(pool, input, offered);
    });
    parser(input);
  }

 private:
  bool keep_rest(BlockPool& pool, const Input& input, std::size_t offered) noexcept;
  bool move_to_new_block(BlockPool& pool, std::size_t capacity) noexcept;

  Block::Ptr block_;
};

}  // namespace tickloop::detail
