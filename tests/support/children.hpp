// What the tests of child processes share.
#pragma once

#include <tickloop/process.hpp>

#include "support/peer.hpp"

namespace test {

inline std::vector<std::string> sh(const std::string& script) { return {"sh", "-c", script}; }

/// Whether we have a child, be it running or a zombie.
inline bool has_children() {
  siginfo_t info{};
  return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/// Each test must leave no child and no descriptor behind.
class WithChildren : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_TRUE(run_until(loop, [] { return !has_children(); }));
    loop.poll();
    EXPECT_EQ(open_descriptors(), descriptors_);
  }

  Loop loop;

 private:
  std::size_t descriptors_ = open_descriptors();
};

}  // namespace test
