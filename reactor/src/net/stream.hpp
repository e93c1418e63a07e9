// The one implementation of Connection.
//
// A method only changes the state and calls `update`, which sets the watcher and the timer to
// match. Handlers run only from those two, through `dispatch`. The timer is lazy: traffic moves
// deadlines later without touching it, and it works out what is really due when it fires.
//
// stream.cpp has the life cycle, stream_io.cpp the events, and stream_timeouts.cpp the deadlines.
#pragma once

#include <list>
#include <memory>
#include <tickloop/net/handlers.hpp>
#include <tickloop/timer.hpp>
#include <tickloop/watcher.hpp>

#include "base/descriptor.hpp"
#include "net/backlog.hpp"
#include "net/liveness.hpp"

namespace tickloop::detail {

class Hub;

class Stream final : public Connection {
 public:
  /// Takes `fd` only if it succeeds.
  Stream(Hub& hub, Loop& loop, int fd, Address peer);
  ~Stream() override { state_.reset(); }  // while its destructor can still call us

  bool send(std::string_view bytes) noexcept override;
  void shutdown() noexcept override;
  void close() noexcept override;
  void abort() noexcept override;
  void pause() noexcept override;
  void resume() noexcept override;
  [[nodiscard]] std::size_t queued() const noexcept override {
    return backlog_ ? backlog_->queue.view().size() : 0;
  }
  [[nodiscard]] bool full() const noexcept override { return full_; }
  [[nodiscard]] bool closing() const noexcept override {
    return closing_ || doomed_ || error_ != 0;
  }
  [[nodiscard]] const Address& peer() const noexcept override { return peer_; }
  [[nodiscard]] int fd() const noexcept override { return fd_.get(); }
  [[nodiscard]] ConnectionRef ref() override;
  void set_idle_timeout(AnyDuration timeout) override;
  void set_heartbeat(AnyDuration interval) override;

  /// Runs `on_open` now, and not on the next turn.
  void open();
  void close_within(Duration limit, CloseReason reason) noexcept;
  /// Closes the socket with no handler, because the owner is being destroyed.
  void drop() noexcept;

  /// Between the start of `on_open` and the start of `on_close`.
  [[nodiscard]] bool is_open() const noexcept { return opened_ && !ended_; }

 private:
  friend Hub;
  enum class Writing : std::uint8_t { open, flushing, finished };

  [[nodiscard]] Loop* loop() const noexcept { return timer_.loop(); }
  /// False once there is nothing left to do but end, or nobody left to tell.
  [[nodiscard]] bool going() const noexcept { return !doomed_ && loop() != nullptr; }
  [[nodiscard]] bool tcp() const noexcept { return peer_.family() != Address::Family::local; }

  void dispatch(Io ready, bool timer_fired);
  void update() noexcept;
  [[nodiscard]] Io interest() const noexcept;
  [[nodiscard]] bool complete() const noexcept;
  void doom(CloseReason reason, int error = 0) noexcept;
  void end();
  [[nodiscard]] bool cut_short() const noexcept;

  [[nodiscard]] bool owes_input() const noexcept {
    return redeliver_ && leftover_ && !paused_ && !closing_;
  }
  // A system call wipes the processor's record of return addresses, so each frame that is open
  // across one costs a misprediction. That is why these three are inlined.
  [[gnu::always_inline]] inline void read();
  [[gnu::always_inline]] inline void deliver(std::string_view fresh);
  [[gnu::always_inline]] inline std::size_t write(std::string_view bytes) noexcept;

  void keep_the_rest(std::string_view rest, std::size_t offered) noexcept;
  void keep_input(std::string_view bytes) noexcept;
  void deliver_end();
  void enqueue(std::string_view bytes);
  void flush();
  void break_output(int error) noexcept;
  void send_fin_if_flushed() noexcept;

  [[nodiscard]] TimePoint next_deadline() const noexcept;
  [[nodiscard]] TimePoint next_probe() const noexcept;
  [[nodiscard]] TimePoint send_deadline() const noexcept;
  [[nodiscard]] bool may_idle() const noexcept { return !paused_ && !closing(); }
  void check_deadlines();
  void probe_backlog(TimePoint now) noexcept;
  bool watch_for_kernel_backlog(std::size_t written);

  Hub& hub_;
  std::list<Stream>::iterator position_;  // in the hub's lists
  Stream* next_ended_ = nullptr;
  Descriptor fd_;
  int error_ = 0;  // set once writing has failed
  Watcher watcher_;
  Timer timer_;
  TimePoint timer_at_ = TimePoint::max();
  TimePoint close_by_ = TimePoint::max();
  Liveness liveness_;
  Address peer_;
  std::unique_ptr<ByteQueue> leftover_;  // these two are null when there is nothing in them
  std::unique_ptr<Backlog> backlog_;
  ConnectionRef ref_;
  std::uint32_t unanswered_ = 0;  // bytes written since we last heard from the peer
  CloseReason reason_ = CloseReason::closed;
  Writing writing_ = Writing::open;
  Io watching_ = Io::read;
  bool opened_ : 1 = false;
  bool paused_ : 1 = false;
  bool full_ : 1 = false;
  bool redeliver_ : 1 = false;  // `on_data` is owed the leftover input
  bool read_ended_ : 1 = false;
  bool beating_ : 1 = false;  // `on_heartbeat` is running
  bool closing_ : 1 = false;
  bool doomed_ : 1 = false;  // it ends at the next dispatch
  bool ended_ : 1 = false;
};

}  // namespace tickloop::detail
