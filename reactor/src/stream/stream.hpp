// The one implementation of Connection: a state machine over parts that do not know it.
//
//     StreamSocket  the system calls
//     Layer         what stands before the socket, such as TLS, or in its place; or null
//     OutputQueue   what the kernel has not taken
//     InputBuffer   what `on_data` has left
//     Deadlines     the arithmetic of timeouts
//     Usage         the holds and refs that the program has, and who spoke last
//     StreamState   where the connection is in its life; its header has the diagram
//
// There are three kinds of function here:
//
// - The program's calls change the state, may write, and never run a handler.
// - `dispatch` runs whichever handlers the state calls for. The loop calls it for an event on the
//   socket, for the stream's timer, and from the ready queue.
// - `settle` makes the poller, the timer and the ready queue match the state. The other two `touch`
//   the stream, which has it settled once, at the end of the loop's step. So a connection that is
//   paused and resumed within a step costs no system call, and no message costs a clock reading.
//
// A step is one part of the loop's turn: its hooks, its I/O, its timers or its tasks.
//
// The timer is lazy. Traffic moves deadlines later without touching it, and when it runs it works
// out what is really due. A timeout then waits for the loop's look, as loop/timeouts.hpp describes.
#pragma once

#include <system_error>
#include <tickloop/detail/intrusive_list.hpp>
#include <tickloop/timer.hpp>

#include "loop/poller.hpp"
#include "stream/deadlines.hpp"
#include "stream/layer.hpp"
#include "stream/stream_state.hpp"
#include "stream/usage.hpp"
#include "sys/socket_address.hpp"

namespace tickloop::detail {

class ConnectionSet;

class Stream;

/// What a stream tells whoever is using it: a set of `Handlers`, or a coroutine's socket. Each call
/// means what the handler of the same name does. It may make any call, and may throw.
class StreamEvents {
 public:
  virtual void on_open(Stream& stream) = 0;
  virtual void on_data(Stream& stream, Input& input) = 0;
  virtual void on_end(Stream& stream, Input& input) = 0;
  virtual void on_drain(Stream& stream) = 0;
  virtual void on_heartbeat(Stream& stream) = 0;
  virtual void on_close(Stream& stream, CloseReason reason, std::error_code error) = 0;
  /// The connection has begun to close, has failed, or has been dropped by its owner. Unlike the
  /// rest, this can come inside a method, so it may run none of the program's code.
  virtual void on_interrupted(Stream& /*stream*/) noexcept {}
  /// Whether `on_close` must wait for work that is in the ready queue.
  [[nodiscard]] virtual bool delays_close() const noexcept { return false; }
  /// Whether anything listens to `on_drain`, or to `on_heartbeat`.
  [[nodiscard]] virtual bool uses_drains() const noexcept = 0;
  [[nodiscard]] virtual bool uses_heartbeats() const noexcept = 0;

 protected:
  ~StreamEvents() = default;
};

/// Tags for a stream's links in the lists of its `ConnectionSet`. A stream that has ended is never
/// touched again, so the set uses that link for its list of streams to delete.
struct AllStreams;
struct TouchedStreams;

class Stream final : public Connection,
                     public ListLink<AllStreams>,
                     public ListLink<TouchedStreams>,
                     private ReadyItem {
 public:
  /// Takes the socket, unless this throws. The set's loop must exist.
  Stream(ConnectionSet& set, StreamSocket& socket, Address peer);
  // The program's state goes first, while its destructor can still call us.
  ~Stream() override { user_state_.reset(); }

  bool send(std::string_view bytes) noexcept override;
  bool send_shared(SharedBytes bytes) noexcept override;
  bool send_file(int fd, std::uint64_t offset, std::size_t length) noexcept override;
  void shutdown() noexcept override;
  void close() noexcept override;
  void abort() noexcept override;
  void pause() noexcept override;
  void resume() noexcept override;
  void set_idle_timeout(AnyDuration timeout) override;
  void set_heartbeat(AnyDuration interval) override;
  void set_idle_counts_sends(bool counts) noexcept override { deadlines_.set_counts_sends(counts); }

  [[nodiscard]] std::size_t queued() const noexcept override {
    return output_.size() + (layer_ ? layer_->queued() : 0);
  }
  [[nodiscard]] bool full() const noexcept override { return state_.full() || state_.refused(); }
  [[nodiscard]] bool closing() const noexcept override { return !state_.healthy(); }
  [[nodiscard]] const Address& peer() const noexcept override { return peer_; }
  [[nodiscard]] Address local() const override {
    return conduit() != nullptr ? Address() : SocketAddress::local_to(fd());
  }
  [[nodiscard]] Loop* loop() const noexcept override;
  [[nodiscard]] int fd() const noexcept override { return socket_.fd(); }
  [[nodiscard]] ConnectionRef ref() override;
  [[nodiscard]] Hold hold() override { return hold_with(Grip::all); }

  // For the stream's owner.

  /// Whether it is between the start of `on_open` and the start of `on_close`.
  [[nodiscard]] bool is_open() const noexcept {
    return state_.announced() && state_.phase() != Phase::closed;
  }
  /// Runs `on_open` now.
  void open() { dispatch(Io::none, Cause::call); }
  /// Has it look at its state again, so that `on_open`, if that is owed, runs from the ready queue.
  void settle_later() noexcept;
  void on_accepted() noexcept { usage_.accepted(); }
  [[nodiscard]] bool is_caller() const noexcept { return usage_.is_caller(); }
  [[nodiscard]] bool peer_has_spoken() const noexcept { return usage_.peer_has_spoken(); }
  /// These two close the connection as soon as it is not in use.
  void close_for_peer() noexcept;
  void close_for_shutdown() noexcept;
  /// If the program has sent anything after `time`, gives it no further input.
  void stop_requests_if_answered_after(TimePoint time) noexcept;
  /// Ends it now, because `linger` or a server's grace has run out.
  void end_for_lack_of_time() noexcept;
  /// Closes the socket with no handler, because the loop is being destroyed.
  void close_socket() noexcept;
  /// The same for the owner, which also makes refs give null.
  void drop() noexcept;
  /// Readies the socket for the kernel to close.
  void prepare_for_exit() noexcept;
  /// Writes what the streams have gathered. The loop is here, and not in the caller, because each
  /// frame that is open across a system call costs a mispredicted return.
  static void flush_all(IntrusiveList<Stream, TouchedStreams>& streams) noexcept;
  void settle(TimePoint now) noexcept;
  /// Puts a layer between the program and the socket. Input that has not been taken goes to the
  /// layer, and never to the program as it is. If either side has finished, it aborts.
  void add_layer(LayerFactory& factory, std::string_view peer_name);
  void set_layer(std::unique_ptr<Layer> layer) noexcept;
  [[nodiscard]] const Layer* layer() const noexcept { return layer_.get(); }
  /// For a stream whose socket is the conduit's stand-in.
  void set_conduit(std::unique_ptr<Conduit> conduit) noexcept;
  [[nodiscard]] Conduit* conduit() const noexcept {
    return socket_.stands_in() ? static_cast<Conduit*>(layer_.get()) : nullptr;
  }

  // For a user that takes the stream's input when it chooses, and not in `on_data`.

  void set_events(StreamEvents& events) noexcept { events_ = &events; }
  [[nodiscard]] ConnectionSet& owner() const noexcept { return set_; }
  [[nodiscard]] const StreamState& state() const noexcept { return state_; }
  /// The error that has broken the connection, if one has.
  [[nodiscard]] std::error_code failure() const noexcept;
  /// `InputBuffer::consume`, for `on_data` and for any other parser. That may make any call, so
  /// keep the owner alive. One that closes the connection or adds a layer empties its `Input`.
  template <class Parser>
  inline void consume(std::string_view fresh, Leftover& left, Parser parser);
  [[nodiscard]] bool has_input() const noexcept { return !input_.empty(); }
  [[nodiscard]] std::string_view input() const noexcept { return input_.view(); }
  /// Gives up the input that has not been taken, unless the program has discarded it.
  [[nodiscard]] InputBuffer release_input() noexcept;
  /// Undoes `pause`, without offering `on_data` the input again.
  void read_on() noexcept;
  /// Closes as `close` does or, if the stream is `cut_short`, delivers its output and then resets.
  void close_on_destruction(bool cut_short) noexcept;
  /// Whether the peer has all of the output, as far as the kernel knows.
  [[nodiscard]] bool has_delivered() const noexcept;
  /// The same, but a Unix socket's peer must also have read it, and a kernel that cannot tell is
  /// believed. This may find that the connection has failed.
  [[nodiscard]] bool check_delivery() noexcept;
  /// Whether it has been closed, and the peer has yet to get all of the output, or else the reset.
  [[nodiscard]] bool is_delivering_output() const noexcept {
    return state_.phase() == Phase::closing && (state_.is_cut() || !has_delivered());
  }
  [[nodiscard]] Hold hold_with(Grip grip) { return usage_.make_hold(unless_closed(), grip); }
  void on_hold_loosened(Grip former) noexcept;
  void on_hold_destroyed() noexcept;
  void end_with(CloseReason reason, int error = 0) noexcept;
  /// What is sent in the rest of this step counts as a heartbeat, and so keeps no peer alive.
  void count_sends_as_heartbeat() noexcept;

 private:
  using Phase = StreamState::Phase;
  using In = StreamState::In;
  using Out = StreamState::Out;
  using Handler = StreamState::Handler;
  using Reoffer = StreamState::Reoffer;

  /// Why `dispatch` is being called: for the socket, for the timer, or by the library itself.
  enum class Cause : std::uint8_t { event, timer, call };

  /// False once there is nothing left to do but run `on_close`, or no loop to run it.
  [[nodiscard]] inline bool alive() const noexcept;
  /// Has the stream flushed and settled at the end of this step. Outside a run, it settles now.
  inline void touch() noexcept;
  [[nodiscard]] bool is_touched() const noexcept { return ListLink<TouchedStreams>::linked(); }
  [[nodiscard]] Connection* unless_closed() noexcept { return fd() >= 0 ? this : nullptr; }

  bool begin_close(bool cut_short) noexcept;
  inline void note_sent() noexcept;
  // Inlined, either of these would make `send` save registers, at 13 to 18 more instructions for
  // each reply.
  [[gnu::noinline]] bool send_last_reply(std::string_view bytes) noexcept;
  [[gnu::noinline]] bool submit(std::string_view bytes, const SharedBytes* owner) noexcept;
  // These two return an `errno` value, or zero.
  int copy_file(int fd, std::uint64_t offset, std::size_t length) noexcept;
  int queue_file(int fd, std::uint64_t offset, std::size_t length) noexcept;
  inline std::size_t write(std::string_view extra, Next next = Next::unknown) noexcept;
  void enqueue(std::string_view bytes, const SharedBytes* owner) noexcept;
  void note_if_full() noexcept;
  void write_queued() noexcept;
  [[nodiscard]] bool has_output() const noexcept {
    return !output_.empty() || (layer_ && layer_->has_output());
  }
  [[nodiscard]] bool established() const noexcept { return !layer_ || layer_->established(); }
  [[nodiscard]] bool layer_needs_input() const noexcept { return layer_ && layer_->needs_input(); }
  /// Writes what is queued, if the socket may have room, and then any FIN that is due.
  inline void flush() noexcept;
  void finish_if_flushed() noexcept;
  void fail(int error) noexcept;
  void end_within(Duration limit) noexcept;
  void end_for_lack_of_memory() noexcept { state_.end(CloseReason::error, ENOMEM); }

  void watch(Io interest);
  void set_timer(TimePoint now);
  void await_look() noexcept;
  void dispatch_soon() noexcept;

  void on_ready() override;
  void dispatch(Io ready, Cause cause);
  void catch_up(Io ready);
  void look_for_endings(Io ready, Cause cause);
  void on_writable() noexcept;
  [[nodiscard]] inline std::size_t read_size() const noexcept;
  [[nodiscard]] bool owes_drain() const noexcept { return state_.full() && queued() == 0; }
  [[nodiscard]] bool owes_open() const noexcept { return !state_.announced() && established(); }
  void read_for_layer(Io ready) noexcept;
  inline void note_received(const Received& received) noexcept;
  void note_end_of_input() noexcept;
  void deliver_open();
  void deliver_drain();
  void deliver_leftover();
  /// Without the attribute, an echo takes 26 more instructions.
  [[gnu::always_inline]] inline void receive(const Received& received);
  /// This one keeps a frame from being open across a reply's system call, which costs 15 ns.
  [[gnu::always_inline]] inline void deliver(std::string_view fresh);
  void tidy_input(Leftover left) noexcept;
  void plan_next_offer(Leftover left) noexcept;
  void deliver_end();
  void check_hang_up() noexcept;
  [[nodiscard]] inline Deadlines::Situation situation() const noexcept;
  void check_deadlines();
  void deliver_close();

  [[nodiscard]] bool owes_reply() const noexcept;
  [[nodiscard]] bool in_use(TimePoint time) const noexcept;
  [[nodiscard]] TimePoint exchange_ends() const noexcept;
  [[nodiscard]] bool has_unread_bytes() const noexcept {
    return conduit() != nullptr ? layer_->holds_input() : socket_.has_unread_bytes();
  }
  [[nodiscard]] bool has_untaken_input() const noexcept;
  [[nodiscard]] bool may_close(TimePoint time) const noexcept;
  [[nodiscard]] TimePoint ask_again_at(TimePoint now) const noexcept;
  void close_if_unused(TimePoint time) noexcept;
  void end_as_idle(TimePoint now) noexcept;
  [[nodiscard]] bool is_cut() const noexcept { return queued() > 0 || state_.is_cut(); }
  [[nodiscard]] std::optional<std::size_t> bytes_on_their_way() const noexcept;
  [[nodiscard]] bool disown_socket() noexcept;
  void write_at_last() noexcept;
  void end_socket() noexcept;
  void leave_loop() noexcept;

  ConnectionSet& set_;
  StreamEvents* events_;
  StreamState state_;
  WriteBudget write_budget_;
  InputBuffer input_;
  [[no_unique_address]] Deadlines deadlines_;  // The next member fits in its padding.
  WatchId watch_ = 0;                          // A conduit has watches of its own.
  OneShotTimer timer_;
  Address peer_;
  Usage usage_;
  StreamSocket socket_;
  OutputQueue output_;
  std::unique_ptr<Layer> layer_;
};

}  // namespace tickloop::detail
