// The library keeps its large buffers off the stack.
#include <pthread.h>

#include "support/peer.hpp"

namespace test {
namespace {

void* run_loop_on_this_thread(void* loop) {
  static_cast<Loop*>(loop)->run();
  return nullptr;
}

TEST(SmallStack, OfFortyEightKibibytesIsEnoughForAServer) {
  Loop loop;
  const Server server(loop, "127.0.0.1:0",
                      {.on_data = [](Connection& peer, Input& in) { peer.send(in.take_all()); }});
  pthread_attr_t attributes;
  ASSERT_EQ(::pthread_attr_init(&attributes), 0);
  // A large frame would step over the usual guard of one page, and into other memory unnoticed.
  ASSERT_EQ(::pthread_attr_setguardsize(&attributes, 1 << 20), 0);
  pthread_t thread{};
  int error = ::pthread_attr_setstacksize(&attributes, 48 << 10);
  if (error == 0) error = ::pthread_create(&thread, &attributes, run_loop_on_this_thread, &loop);
  ::pthread_attr_destroy(&attributes);
  if (error == EINVAL) GTEST_SKIP() << "this platform has no stacks so small";
  ASSERT_EQ(error, 0);

  Peer peer(server.address());
  const std::string message = pattern(2 << 20);
  std::string_view unsent = message;
  EXPECT_TRUE(peer.read_until([&] {
    unsent.remove_prefix(peer.write(unsent));
    return peer.received.size() == message.size();
  }));
  EXPECT_TRUE(peer.received == message);
  loop.stop();
  ::pthread_join(thread, nullptr);
}

}  // namespace
}  // namespace test
