// One attempt to connect, over all of a client's names and addresses.
#pragma once

#include <deque>
#include <list>
#include <optional>
#include <tickloop/detail/time_limit.hpp>
#include <tickloop/net/client.hpp>
#include <tickloop/timer.hpp>

#include "loop/sole_watcher.hpp"
#include "net/resolver.hpp"
#include "sys/stream_socket.hpp"

namespace tickloop::detail {

/// The addresses that have connected and then failed. They are tried last, and each leaves those
/// before it a head start, or a bad address that is near would win every race with a good one.
struct Suspects {
  std::vector<Address> addresses;  // The latest is last.
  int failures = 0;                // Each of up to six in a row doubles the head start.
};

/// It takes the candidates in order. The next one starts when one fails, or when `attempt_delay`
/// has passed with no answer, as in RFC 8305. A name is a candidate too: its addresses take its
/// place. The first socket to connect goes to the owner, and the dialer then waits in case the
/// connection fails to open. Hold a dialer in an `ImplPtr`; releasing it drops the attempt.
class Dialer final : public HandleImpl, private ReadyItem {
 public:
  /// These are called from the loop, and may release the dialer. It must be released once
  /// `on_dial_failed` has been called.
  class Owner {
   public:
    virtual void prepare_socket(int fd, const Address& target) = 0;
    /// `wanted` is the name or address that `peer` came from.
    virtual void on_connected(StreamSocket socket, const Address& peer, const Address& wanted) = 0;
    virtual void on_dial_failed(const std::system_error& error) = 0;

   protected:
    ~Owner() = default;
  };

  /// Throws `std::invalid_argument` if an option that concerns dialling is bad.
  static void check(const ClientOptions& options);

  Dialer(Core& core, const std::vector<Address>& addresses, Suspects suspects,
         const ClientOptions& options, Owner& owner);

  /// The connection that the owner was given has failed to open, so the next candidate is tried.
  void go_on() noexcept { core_->schedule(*this); }
  /// Says why. That error outranks those of the addresses which did not get so far.
  void note_failure_to_open(const std::system_error& error) noexcept { note_error(error, 0); }

 private:
  struct Candidate {
    Address address;
    Address wanted;
  };

  /// A candidate that is being looked up or connected to.
  struct Trial {
    Candidate candidate;
    std::size_t rank = 0;  // Trials are numbered from one, in the order in which they start.
    TimeLimit timeout;
    std::optional<ResolveRequest> lookup;
    StreamSocket socket;
    SoleWatcher watcher;
    Timer retry;  // This is for a Unix listener whose backlog is full.
    Duration retry_delay = std::chrono::milliseconds(1);
  };
  using TrialRef = std::list<Trial>::iterator;

  void on_ready() override;
  void on_release() noexcept override;
  template <class Action>
  void advance(TrialRef trial, Action action);
  void start(TrialRef trial);
  void start_timeout(TrialRef trial);
  void connect(TrialRef trial);
  void on_resolved(TrialRef trial, const Resolution& result);
  void on_writable(TrialRef trial);
  void put_suspects_last();
  [[nodiscard]] bool holds_suspect_back();
  void put_back_others(TrialRef winner);
  void drop_trials() noexcept;
  void note_error(const std::system_error& error, std::size_t rank) noexcept;
  void end_trial(TrialRef trial, const std::optional<std::system_error>& error) noexcept;

  CoreRef core_;
  ClientOptions options_;
  Owner* owner_;  // It is null once we are released.
  std::deque<Candidate> candidates_;
  Suspects suspects_;
  TimePoint last_start_;
  std::list<Trial> trials_;
  std::size_t started_ = 0;
  Timer next_timer_;
  // The first candidate is the best, so we keep its error.
  std::optional<std::system_error> error_;
  std::size_t error_rank_ = 0;
};

}  // namespace tickloop::detail
