#include "loop/spin_lead.hpp"

#include "support/common.hpp"

namespace test {
namespace {

void wake(detail::SpinLead& lead, int times, Duration late) {
  for (int i = 0; i < times; ++i) lead.add(late);
}

TEST(SpinLeads, BeginAtTheMostAndFollowTheWakeUpsBothWays) {
  detail::SpinLead lead(200us);
  wake(lead, 3, 30us);
  EXPECT_EQ(lead.for_wait(2ms), 200us);
  wake(lead, 1, 30us);
  EXPECT_EQ(lead.for_wait(2ms), 30us);
  wake(lead, 2, 80us);
  EXPECT_EQ(lead.for_wait(2ms), 80us);
  wake(lead, 2, 5ms);
  EXPECT_EQ(lead.for_wait(2ms), 200us);
  wake(lead, 23, 20us);
  EXPECT_EQ(lead.for_wait(2ms), 20us);
}

TEST(SpinLeads, ComeDownUntilTheLoopSleepsAgain) {
  detail::SpinLead lead(5ms);
  wake(lead, 24, 1s);
  for (int i = 0; i < 23; ++i) lead.add_sleepless(4ms);
  EXPECT_EQ(lead.for_wait(4ms), 2ms);
}

TEST(SpinLeads, IgnoreOneVeryLateWakeUp) {
  detail::SpinLead lead(200us);
  wake(lead, 100, 30us);
  wake(lead, 1, 1s);
  EXPECT_EQ(lead.for_wait(2ms), 30us);
}

TEST(SpinLeads, AreLongerBeforeALongWaitButNeverPassTheMost) {
  detail::SpinLead lead(200us);
  wake(lead, 100, 5us);
  EXPECT_EQ(lead.for_wait(12800us), 100us);
  EXPECT_EQ(lead.for_wait(Duration::max()), 200us);
}

}  // namespace
}  // namespace test
