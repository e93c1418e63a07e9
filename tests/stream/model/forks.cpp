#include "stream/model/forks.hpp"

#include <fcntl.h>

#include "stream/model/options.hpp"

namespace test::model {

Forks::~Forks() {
  for (Bystander& bystander : bystanders_) {
    bystander.orders.close();
    int status = 0;  // It stays so for the child of an earlier parent, which waits for it itself.
    if (bystander.pid > 0) ::waitpid(bystander.pid, &status, 0);
    EXPECT_EQ(status, 0) << "a bystander has crashed";
  }
}

std::string Forks::maybe_fork(bool child_may_go_on) {
  if (left_ == 0 || is_bystander_ || !random_.one_in(4)) return {};
  --left_;
  const bool child_goes_on = child_may_go_on && random_.one_in(2);
  // A parent that drops a socket and runs its loop means to close the connection.
  const Act act =
      pick(random_, {Act::sleep, Act::sleep, Act::drop, child_goes_on ? Act::drop : Act::cancel});
  Pair pair;
  for (const int end : {int{pair.near}, int{pair.far}}) ::fcntl(end, F_SETFL, 0);
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) ::alarm(60);
  if ((child == 0) != child_goes_on) {
    pair.near.close();
    stand_by(pair.far, child);
  }
  order(bystanders_.emplace_back(Bystander{std::move(pair.near), child, link_.written()}), act);
  return fmt::format("fork: the {} goes on, and the other does {}",
                     child_goes_on ? "child" : "parent", static_cast<int>(act));
}

void Forks::let_bystanders_try() {
  for (const Bystander& bystander : bystanders_) {
    const bool has_read_since = link_.written() > bystander.written_at_fork && link_.unread() == 0;
    if (has_read_since && random_.one_in(3)) order(bystander, Act::use);
  }
}

void Forks::dismiss_bystanders() {
  for (const Bystander& bystander : bystanders_) order(bystander, Act::drop);
}

void Forks::order(const Bystander& bystander, Act act) {
  EXPECT_EQ(::send(bystander.orders, &act, 1, MSG_NOSIGNAL), 1);
  await_byte(bystander.orders);
}

/// A parent ends as its heir does, so that the test hears how the scenario went.
void Forks::stand_by(const Fd& orders, pid_t heir) {
  is_bystander_ = true;
  bystanders_.clear();
  link_.leave_peer();
  for (Act act{}; ::read(orders, &act, 1) == 1;) {
    perform(act);
    EXPECT_EQ(::send(orders, "x", 1, MSG_NOSIGNAL), 1);
  }
  int status = 0;
  if (heir > 0) ::waitpid(heir, &status, 0);
  while (::wait(nullptr) > 0) continue;
  ::_exit(status == 0 ? 0 : 1);
}

void Forks::perform(Act act) {
  if (act == Act::sleep || !copy_.loop) return;
  if (act == Act::drop) {
    if (random_.one_in(2)) copy_.loop.reset();
    copy_.server = {};
  } else if (act == Act::cancel) {
    if (!copy_.drop_socket()) return;
  } else if (Connection* connection = copy_.connection.get()) {
    const int choice = random_.below(5);
    if (choice == 0) connection->send("from a stale copy");
    if (choice == 1) connection->shutdown();
    if (choice == 2) connection->close();
    if (choice == 3) connection->abort();
  }
  try {
    if (copy_.loop) copy_.loop->advance(10s);
  } catch (const std::logic_error& error) {
    // If the fork was made in a callback, the loop is running already. A session may
    // also find its socket gone.
    if (!contains(error.what(), "running already") && !contains(error.what(), "inert"))
      std::abort();
  }
}

}  // namespace test::model
