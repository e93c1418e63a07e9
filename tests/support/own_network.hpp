// A network namespace for the tests that bind a wildcard.
#pragma once

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "support/common.hpp"

namespace test {

/// Runs `body` in a child with a network of its own, where a wildcard reaches only loopback.
inline void in_own_network(const std::function<void()>& body) {
  if (!passes_in_child([] { ::_exit(::unshare(CLONE_NEWNET) == 0 ? 0 : 1); })) {
    GTEST_SKIP() << "this needs the privilege to make a network namespace";
  }
  EXPECT_TRUE(passes_in_child([&] {
    ASSERT_EQ(::unshare(CLONE_NEWNET), 0);
    ifreq loopback{};
    std::string_view("lo").copy(loopback.ifr_name, IFNAMSIZ - 1);
    loopback.ifr_flags = IFF_UP;
    ASSERT_EQ(::ioctl(Fd(::socket(AF_INET, SOCK_DGRAM, 0)), SIOCSIFFLAGS, &loopback), 0);
    body();
  }));
}

}  // namespace test
