// The input buffer and the output queue, each against a plain string.
#include "stream/buffers.hpp"

#include "support/peer.hpp"
#include "support/seeds.hpp"

namespace test {
namespace {

TEST(OutputQueues, GiveBackWhatWentInWhetherCopiedOrShared) {
  for_each_seed(50, [](Random& random) {
    detail::BlockPool pool;
    detail::OutputQueue queue;
    std::size_t in = 0;
    std::size_t out = 0;
    for (int step = 0; step < 200; ++step) {
      const auto size = static_cast<std::size_t>(random.any_scale(18)) + 1;
      const auto bytes = std::make_shared<const std::string>(pattern(size, in));
      ASSERT_TRUE(queue.append(pool, *bytes, random.one_in(3) ? &bytes : nullptr));
      in += size;
      if (random.one_in(2)) continue;

      std::array<iovec, 4> room{};
      std::string front;
      for (const iovec& segment : queue.describe(room, {})) {
        front.append(static_cast<const char*>(segment.iov_base), segment.iov_len);
      }
      ASSERT_TRUE(front == pattern(front.size(), out));
      const std::size_t taken = random.one_in(2) ? front.size() : random.below(front.size());
      queue.consume(pool, taken);
      out += taken;
      ASSERT_EQ(queue.size(), in - out);
    }
  });
}

TEST(InputBuffers, KeepALargeReadWhereItLandedAndOutOfTheNextReadsWay) {
  detail::BlockPool pool;
  for (const std::size_t size : {100U, 32768U, 32769U, 65536U, 40000U}) {
    const std::string_view read(pool.landing().data(),
                                pattern(size).copy(pool.landing().data(), size));
    detail::InputBuffer buffer;
    detail::Leftover left;
    buffer.consume(pool, read, 1U << 20U, left, [](Input& in) { in.take(1); });
    EXPECT_EQ(buffer.view().data() == read.data() + 1, size > 32769) << size;
    std::ranges::fill(pool.landing(), '?');
    ASSERT_TRUE(buffer.append(pool, pattern(10, size)));
    EXPECT_TRUE(buffer.view() == pattern(size + 9, 1)) << size;
    buffer.clear(pool);
  }
}

TEST(OutputQueues, NeverPutExtraBytesAheadOfQueuedOnes) {
  detail::BlockPool pool;
  detail::OutputQueue queue;
  ASSERT_TRUE(queue.append(pool, pattern(3 * detail::BlockPool::largest)));
  std::array<iovec, 4> room{};
  EXPECT_EQ(queue.describe(room, "extra").back().iov_len, 5U);
  EXPECT_EQ(queue.describe(std::span(room).first(2), "extra").back().iov_len, 65536U);
}

std::optional<std::string_view> take_until(Input& input, std::string_view delimiter) {
  const std::size_t end = input.view().find(delimiter);
  if (end == std::string_view::npos) return std::nullopt;
  return input.take(end + delimiter.size())->substr(0, end);
}

TEST(InputBuffers, DoNotSearchAgainWhatHeldNoDelimiter) {
  detail::BlockPool pool;
  detail::InputBuffer buffer;
  detail::Leftover left;
  buffer.consume(pool, "head", 100, left, [](Input& in) { EXPECT_FALSE(in.take_until("--")); });
  buffer.consume(pool, "more", 100, left = {}, [](Input& in) {
    std::fill_n(const_cast<char*>(in.view().data()), 2, '-');  // Only a new search would see this.
    EXPECT_FALSE(in.take_until("--"));
    EXPECT_FALSE(in.take_until(""));
    EXPECT_EQ(in.take_until("-a"), "-");
  });
}

TEST(InputBuffers, FindEveryDelimiterHoweverTheBytesArriveAndAreTaken) {
  for_each_seed(50, [](Random& random) {
    detail::BlockPool pool;
    detail::InputBuffer buffer;
    std::string model;
    for (int step = 0; step < 200; ++step) {
      std::string piece(static_cast<std::size_t>(random.any_scale(19)) + 1, 'x');
      if (random.one_in(3)) piece[random.below(piece.size())] = '\n';
      if (random.one_in(3)) piece[0] = 'b';
      if (random.one_in(3)) piece.back() = 'a';
      model += piece;

      Input expected(model);
      detail::Leftover left;
      buffer.consume(pool, piece, 1U << 30, left, [&](Input& input) {
        for (int takes = random.below(4); takes > 0; --takes) {
          const auto count = static_cast<std::size_t>(random.any_scale(12));
          const std::string_view end = std::array{"ab", "xabx", "b", "\nx"}[random.below(4U)];
          ASSERT_TRUE(random.one_in(3)   ? input.take(count) == expected.take(count)
                      : random.one_in(2) ? input.take_until(end) == take_until(expected, end)
                                         : input.take_line() == expected.take_line());
        }
      });
      ASSERT_FALSE(left.lost || left.too_long || left.some_unseen);
      model.erase(0, model.size() - expected.size());
      ASSERT_TRUE(buffer.view() == model);
      ASSERT_EQ(buffer.empty(), model.empty());
    }
  });
}

}  // namespace
}  // namespace test
