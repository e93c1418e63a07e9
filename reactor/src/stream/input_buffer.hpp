// The input that a connection has received and its handler has not taken.
#pragma once

#include <cstddef>
#include <string_view>
#include <tickloop/net/input.hpp>

#include "loop/block_pool.hpp"

namespace tickloop::detail {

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

  /// Tells `input`, which was made from the front of `view`, how far it is known to hold no line
  /// end. Without this, a long line that arrives in pieces would take quadratic time.
  void skip_searched(Input& input) const noexcept;
  /// Keeps what is left of `input`. That was made from our first `offered` bytes or, if we are
  /// empty, from bytes elsewhere. False if memory ran out.
  [[nodiscard]] bool keep_rest(BlockPool& pool, const Input& input, std::size_t offered) noexcept;

 private:
  bool move_to_new_block(BlockPool& pool, std::size_t capacity) noexcept;

  Block::Ptr block_;
};

}  // namespace tickloop::detail
