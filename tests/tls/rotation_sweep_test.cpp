// A rotation of texts in memory, with each of its allocations failing in turn.
#include "faults/inject.hpp"
#include "tls/authority.hpp"

namespace test {
namespace {

using RotationSweep = TlsTest;

TEST_F(RotationSweep, ALackOfMemoryChangesNothingAndLeaksNothing) {
  const Identity renewed("new", {.issuer = &root});
  const std::string text = renewed.certificate_pem() + renewed.key_pem();
  auto context = tls::Context::server(Identity("old", {.issuer = &root}).in_memory());
  context.add_name("name", renewed.in_memory());
  serve(context);
  int nth = 1;
  for (;; ++nth) {
    const long live = live_allocations;
    try {
      const Fault fault("new", ENOMEM, nth);
      context.reload({.certificate_pem = text});
      ASSERT_FALSE(fault.struck());
      break;
    } catch (const std::bad_alloc&) {
      ASSERT_EQ(live_allocations, live) << nth;
    }
    ASSERT_EQ(exchange(trusting()), "hello");
    ASSERT_EQ(client_saw->peer_subject, "CN=old") << nth;
  }
  EXPECT_GT(nth, 1);
  EXPECT_EQ(exchange(trusting()), "hello");
  EXPECT_EQ(client_saw->peer_subject, "CN=new");
}

}  // namespace
}  // namespace test
