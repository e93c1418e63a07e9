// One program that uses everything, run again and again: each time, the next call fails.
// Each run must end in a clear error or a recovery, with nothing leaked. No failure is injected
// into `close`, `poll`, `eventfd_read`, `if_nametoindex`, `fstat`, `kill`, `waitid`, the reading of
// /proc, or the calls on a socket's file.
#include <fcntl.h>

#include <tickloop/coro/process.hpp>
#include <tickloop/loop_group.hpp>
#include <tickloop/net/lookup.hpp>
#include <tickloop/worker_pool.hpp>

#include "faults/inject.hpp"
#include "support/peer.hpp"

namespace test {
namespace {

/// It tries again after any error, and must then get its work done, whole.
class Program {
 public:
  Program() { received_.reserve(payload_.size()); }

  void run() {
    persist(use_the_loop);
    persist(use_a_pool_and_a_look_up);
    persist(use_a_group_of_loops);
    persist(use_the_other_clocks);
    persist(use_coroutines);
    persist([this] { send_a_file(); });
    if (suite_protocol.server == nullptr) {
      persist([this] { copy_through_a_pipe(); });
      persist([this] { run_a_child(); });
    }
    persist(wait_in_coroutines);
    persist(answer_from_a_chosen_address);
    persist([this] { set_up(); });
    persist([this] { exchange(); });
    persist([this] { wind_down(); });
  }

  int opened = 0;
  int closed = 0;
  int corrupt = 0;
  int failures = 0;

 private:
  template <class Step>
  void persist(Step step) {
    while (failures < 5) {
      try {
        return step();
      } catch (const std::system_error&) {
        ++failures;
      } catch (const std::bad_alloc&) {
        ++failures;
      }
    }
  }

  static void use_the_loop() {
    Loop loop({.wake = Wake::timerfd});
    static_cast<void>(loop.fd());
    const BeforeWait hook(loop, [] {});
    const Signal signal(loop, SIGUSR1, [&] { loop.after(50us, [&] { loop.stop(); }); });
    TimerThread timers;
    timers.after(1h, loop.mailbox(), [] {});
    loop.post([] { std::raise(SIGUSR1); });
    require(!loop.run_for(100ms));
  }

  static void use_a_pool_and_a_look_up() {
    Loop loop;
    int answers = 0;
    WorkerPool pool;
    const Work work = pool.submit(
        loop, [] { return 1; }, [&](std::future<int> one) { answers += one.get(); });
    const Lookup lookup(loop, "localhost:1", [&](auto&&...) { ++answers; });
    while (answers < 2) loop.run_once();
  }

  static void use_a_group_of_loops() {
    Loop loop;
    require(unused_address("0").port() != 0);
    LoopGroup<Server> group(2, [](Loop& own, auto&...) { return Server(own, "0", {}); });
    Address heard;
    group.call(loop, 0, &Server::address, [&](std::future<Address> one) { heard = one.get(); });
    co::run(loop, [&]() -> co::Async<> { co_await co::call(group, 0, &Server::stop_listening); });
    require(heard == group.call_and_wait(0, &Server::address));
  }

  static void require(bool condition) {
    if (!condition) throw std::system_error(std::error_code(), "a result was lost");
  }

  static void use_the_other_clocks() {
    Loop loop;
    BootTimer boot(loop, [&] { loop.stop(); });
    WallTimer wall(loop, [&] { boot.start(50us); });
    wall.start_every(200us);
    require(!loop.run_for(patience));
  }

  static void use_coroutines() {
    Loop loop({.manual_clock = true});
    loop.on_error([](const std::system_error&) {});
    const auto greet = [](co::Socket peer) -> co::Async<> { co_await peer.write("hello\n"); };
    const Server server = co::serve(loop, "0", greet, for_server());
    co::run(loop, [&]() -> co::Async<> {
      co::Socket socket = co_await co::connect(server.address(), for_client());
      const auto line = co_await co::timeout(1s, socket.read_line());
      require(line == "hello");
    });
  }

  /// A clean end must mean that everything has come.
  co::Async<> expect_all(co::Socket& from, std::string_view expected) {
    while (const auto bytes = co_await from.read_some()) {
      corrupt += expected.starts_with(*bytes) ? 0 : 1;
      expected.remove_prefix(std::min(expected.size(), bytes->size()));
    }
    require(expected.empty());
  }

  void send_a_file() {
    Loop loop({.manual_clock = true});
    loop.on_error([](const std::system_error&) {});
    const auto send = [this](Connection& peer) {
      peer.send_file(file_, 0, 100);
      peer.send_file(file_, 100, content_.size() - 100);
      peer.close();
    };
    const Server server(loop, "0", {.on_open = send}, for_server());
    co::run(loop, [&]() -> co::Async<> {
      co::Socket socket = co_await co::connect(server.address(), for_client());
      co_await expect_all(socket, content_);
    });
  }

  void copy_through_a_pipe() {
    Loop loop({.manual_clock = true});
    loop.on_error([](const std::system_error&) {});
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) < 0) throw std::system_error(errno, std::system_category());
    Fd out(ends[0]);
    Fd in(ends[1]);
    Fd file(::dup(file_));
    ::lseek(file, 0, SEEK_SET);
    Server copier = Server::without_listener(
        loop, {.on_data = [](Connection& peer, Input& bytes) { peer.send(bytes.take_all()); }});
    copier.adopt(file, in);
    file.release();
    in.release();
    co::run(loop, [&]() -> co::Async<> {
      co::Socket socket = co_await co::adopt(out);
      out.release();
      co_await expect_all(socket, content_);
    });
  }

  void run_a_child() {
    Loop loop;
    loop.on_error([](const std::system_error&) {});
    co::run(loop, [&]() -> co::Async<> {
      co::Process child(loop, {"cat"},
                        {.input = Stdio::pipe, .output = Stdio::pipe, .errors = Stdio::null});
      co_await child.input().write(payload_);
      child.input().shutdown();
      co_await expect_all(child.output(), payload_);
      const ExitStatus status = co_await child.wait();
      require(status.success());
    });
  }

  static void wait_in_coroutines() {
    Loop loop({.manual_clock = true});
    loop.on_error([](const std::system_error&) {});
    co::run(loop, [&]() -> co::Async<> {
      co::Signals signals(loop, SIGUSR1);
      co::Ticker ticker(loop, 1s);
      co::UdpSocket socket(loop, "0");
      co::Group group = co_await co::open_group();
      group.spawn([&]() -> co::Async<> {
        co_await ticker.wait();
        require(!socket.send_to("longer than a short string", socket.address()));
        std::raise(SIGUSR1);
      });
      co_await co::timeout(2s, co::readable(socket.fd()));
      co_await co::timeout(2s, co::all(socket.receive(), signals.wait()));
    });
  }

  static void answer_from_a_chosen_address() {
    Loop loop({.manual_clock = true});
    Address source;
    UdpSocket socket(loop, "0",
                     {.on_datagram = [&](auto, const Address& from) { source = from; },
                      .on_error = [](auto&) {}});
    const Address chosen("127.0.0.2", socket.address().port());
    require(!socket.send_from(chosen, "ping", socket.address()));
    loop.advance(0s);
    loop.advance(0s);
    require(source == chosen);
  }

  static void echo_in_pieces(Connection& peer, Input& in) {
    try {
      const ConnectionRef claim = peer.ref();
      const Hold hold = peer.hold();
      while (const auto piece = in.take(300))
        peer.send_shared(std::make_shared<std::string>(*piece));
    } catch (const std::bad_alloc&) {
      peer.abort();
    }
  }

  /// From now on, each socket has to ask for custody, and to end as a shared one does.
  static void fork_a_child() {
    const pid_t child = ::fork();
    if (child == 0) ::_exit(0);
    ::waitpid(child, nullptr, 0);
  }

  void set_up() {
    loop_.emplace(LoopOptions{.manual_clock = true});
    const auto on_open = [this](Connection&) { ++opened; };
    const Server lender(*loop_, "0", {});
    Fd listener(::dup(lender.listener_fd()));
    server_ = Server::from_listener(
        *loop_, listener,
        {.on_open = on_open,
         .on_data = echo_in_pieces,
         .on_close = [this](auto&&...) { ++closed; }},
        for_server({.idle_timeout = 1min, .high_water = 700, .gather = true}));
    listener.release();
    client_ = Client(*loop_, "127.0.0.3:1",
                     {.on_open =
                          [this](Connection& peer) {
                            ++opened;
                            received_.clear();
                            fork_a_child();
                            peer.send(payload_);
                            peer.shutdown();
                          },
                      .on_data = [this](Connection&, Input& in) { received_ += in.take_all(); },
                      .on_close =
                          [this](Connection&, CloseReason why, std::error_code) {
                            ++closed;
                            if (is_clean(why)) ++(received_ == payload_ ? echoed_ : corrupt);
                          }},
                     for_client());
    client_.add_address(server_.address());
    client_.before_connect([](int fd, const Address&) {
      const int on = 1;
      if (::setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0)
        throw std::system_error(errno, std::system_category());
    });
    const auto answer = [this](std::string_view bytes, const Address& from) {
      if (bytes != "ping") return static_cast<void>(++datagrams_);
      for (int i = 0; i < 2; ++i) udp_.send_to("pong", from);
    };
    udp_ = UdpSocket(*loop_, "0", {.on_datagram = answer}, {.gather = true});
  }

  void exchange() {
    for (int second = 0; second < 100 && (echoed_ == 0 || datagrams_ == 0); ++second) {
      if (echoed_ == 0) client_.connect();
      udp_.send_to("ping", udp_.address());
      loop_->advance(1s);
    }
    corrupt += echoed_ == 0 || datagrams_ == 0 ? 1 : 0;
  }

  void wind_down() {
    server_.shutdown(1s, [] {});
    loop_->advance(1h);
  }

  const std::string payload_ = pattern(3000);
  const std::string content_ = pattern(17'000);  // This is too long for `send_file` to copy.
  const Fd file_ = file_with(content_);
  std::string received_;
  int echoed_ = 0;
  int datagrams_ = 0;
  std::optional<Loop> loop_;
  Server server_;
  Client client_;
  UdpSocket udp_;
};

struct Failures {
  const char* call;
  std::vector<int> errors;
  bool is_plain_only = false;  // With TLS, there are no pipes and no sendfile.
};

class Sweep : public testing::TestWithParam<Failures> {};

TEST_P(Sweep, EndsInAClearErrorOrARecoveryAndLeaksNothing) {
  if (GetParam().is_plain_only && suite_protocol.server != nullptr)
    GTEST_SKIP() << "not made with TLS";
  injected.most_bytes = 777;
  std::jthread([] { Program().run(); }).join();  // whatever is allocated once, for good
  const std::size_t descriptors = open_descriptors();
  for (const int error : GetParam().errors) {
    bool struck = true;
    for (int nth = 1; struck; ++nth) {
      SCOPED_TRACE(fmt::format("call {} fails with errno {}", nth, error));
      const long live = live_allocations;
      {
        Program program;
        // A thread keeps coroutines' frames for reuse until it ends.
        std::jthread([&] {
          const Fault fault(GetParam().call, error, nth);
          program.run();
          struck = fault.struck();
        }).join();
        ASSERT_TRUE(struck || nth > 1) << "the program never makes this call";
        ASSERT_LE(program.failures, 1);
        ASSERT_EQ(program.corrupt, 0);
        ASSERT_EQ(program.opened, program.closed);
      }
      ASSERT_EQ(live_allocations, live);
      ASSERT_EQ(open_descriptors(), descriptors);
      ASSERT_LT(::waitpid(-1, nullptr, WNOHANG), 0) << "a child is left";
    }
  }
  injected = {};
}

// The errors that the manual pages give for valid arguments.
INSTANTIATE_TEST_SUITE_P(
    , Sweep,
    testing::ValuesIn(std::vector<Failures>{
        {"new", {ENOMEM}},
        {"accept4",
         {EAGAIN, EINTR, ECONNABORTED, EPERM, EPROTO, ETIMEDOUT, ENETDOWN, ENOPROTOOPT, EHOSTDOWN,
          ENONET, EHOSTUNREACH, EOPNOTSUPP, ENETUNREACH, EMFILE, ENFILE, ENOBUFS, ENOMEM}},
        {"bind", {EACCES, EADDRINUSE, EADDRNOTAVAIL, ENOMEM}},
        {"connect", {EACCES, EADDRNOTAVAIL, EAGAIN, ECONNREFUSED, EINTR, ENETUNREACH, ETIMEDOUT}},
        {"epoll_create1", {EMFILE, ENFILE, ENOMEM}},
        {"epoll_ctl", {ENOMEM, ENOSPC}},
        {"epoll_wait", {EINTR}},
        {"eventfd", {EMFILE, ENFILE, ENODEV, ENOMEM}},
        {"fcntl", {EMFILE}},
        {"getpeername", {ENOBUFS, ENOTCONN}},
        {"getsockname", {ENOBUFS}},
        {"getsockopt", {ENOBUFS}},
        {"ioctl", {EINVAL}},
        {"listen", {EADDRINUSE}},
        {"mmap", {ENOMEM}},
        {"open", {EACCES, EMFILE, ENOENT}, true},
        {"pidfd_open", {EMFILE, ENOMEM, ENOSYS}, true},
        {"pipe2", {EMFILE}, true},
        {"posix_spawnp", {EAGAIN, ENOMEM}, true},
        {"pread64", {EINTR, EIO}},
        {"read", {EAGAIN, EINTR, EIO}, true},
        {"writev", {EAGAIN, EINTR, EIO, ENOSPC, EPIPE}, true},
        {"recv", {EAGAIN, EINTR, ECONNRESET, ETIMEDOUT, EHOSTUNREACH, ENOMEM}},
        {"recvmmsg", {EAGAIN, EINTR, ECONNREFUSED, ENOMEM}},
        {"send", {EAGAIN, EINTR, ECONNRESET, EPIPE, ETIMEDOUT, ENOBUFS, ENOMEM}},
        {"sendfile64", {EAGAIN, EINTR, EINVAL, EIO, ENOMEM, EPIPE}, true},
        {"sendmmsg", {EAGAIN, EINTR, EACCES, EIO, ENETUNREACH, ENOBUFS}},
        {"sendmsg", {EAGAIN, EINTR, ECONNRESET, EPIPE, ENOBUFS, ENOMEM}},
        {"sendto", {EAGAIN, EINTR, EACCES, ENETUNREACH, ENOBUFS}},
        {"setsockopt", {ENOPROTOOPT, ENOMEM}},
        {"shutdown", {ENOBUFS}},
        {"sigaction", {EINVAL}},
        {"socket", {EACCES, EAFNOSUPPORT, EMFILE, ENFILE, ENOBUFS, ENOMEM}},
        {"timerfd_create", {EMFILE, ENFILE, ENODEV, ENOMEM}}}),
    [](auto& failures) { return failures.param.call; });

}  // namespace
}  // namespace test
