// What a service needs from whole processes: restarts that lose nobody, and bounded memory.
#include <poll.h>
#include <sys/resource.h>

#include <atomic>
#include <cstring>

#include "examples/process.hpp"

namespace test {
namespace {

/// A message of one byte with room for one descriptor.
struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

bool send_descriptor(int channel, int fd) {
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  *rights = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
  return ::sendmsg(channel, &message.header, 0) == 1;
}

int receive_descriptor(int channel) {
  pollfd entry{channel, POLLIN, 0};
  DescriptorMessage message;
  if (::poll(&entry, 1, 60'000) != 1 || ::recvmsg(channel, &message.header, 0) != 1) return -1;
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message.header)), sizeof(fd));
  return fd;
}

/// One process's life. It takes the listener, answers 100 requests with its number, passes the
/// listener on, and finishes with the callers that it has. Returns its exit status.
int serve_one_generation(std::size_t number, int predecessor, int successor) try {
  Loop loop;
  int answered = 0;
  Server server = Server::from_listener(loop, receive_descriptor(predecessor),
                                        {.on_data = [&](Connection& peer, Input& in) {
                                          if (!in.take_line()) return;
                                          peer.send(fmt::format("{}\n", number));
                                          peer.close();
                                          ++answered;
                                        }});
  if (!run_until(loop, [&] { return answered >= 100; })) return 1;
  if (!send_descriptor(successor, server.listener_fd())) return 2;
  server.stop_listening();
  return run_until(loop, [&] { return server.size() == 0; }) ? 0 : 3;
} catch (const std::exception&) {
  return 4;
}

TEST(Service, TwentyRestartsUnderASteadyLoadLoseNoCaller) {
  constexpr std::size_t restarts = 20;
  const std::vector<Pair> channels(restarts + 1);
  std::vector<pid_t> children;
  for (std::size_t i = 0; i < restarts; ++i) {
    const pid_t child = ::fork();
    ASSERT_GE(child, 0);
    if (child == 0) ::_exit(serve_one_generation(i, channels[i].near, channels[i + 1].far));
    children.push_back(child);
  }
  // The listener is made after the forks and closed here, so only the handovers keep it open.
  Address address;
  {
    const Port port;
    port.listen(128);
    address = port.address();
    ASSERT_TRUE(send_descriptor(channels.front().far, port.fd()));
  }

  // This process is the last generation, and each caller ends when that answers it.
  std::atomic<int> answered = 0;
  std::atomic<int> lost = 0;
  const auto call_repeatedly = [&] {
    for (int count = 0; count < 10'000 && lost == 0; ++count) {
      Peer peer(address);
      peer.write("who\n");
      ++(peer.read_until("\n") ? answered : lost);
      if (peer.received == fmt::format("{}\n", restarts)) return;
    }
  };
  {
    Loop loop;
    std::atomic<int> finished = 0;
    std::array<std::jthread, 8> callers;
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        call_repeatedly();
        loop.post([&] { ++finished; });
      });
    }
    const Server last = Server::from_listener(loop, receive_descriptor(channels.back().near),
                                              {.on_data = [&](Connection& peer, Input& in) {
                                                if (in.take_line())
                                                  peer.send(fmt::format("{}\n", restarts));
                                              }});
    EXPECT_TRUE(run_until(loop, [&] { return finished == std::ssize(callers); }));
  }
  for (const pid_t child : children) {
    int status = -1;
    EXPECT_EQ(::waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }
  EXPECT_EQ(lost, 0);
  EXPECT_GT(answered, 2000);
  fmt::print("{} callers were answered and {} lost\n", answered.load(), lost.load());
}

TEST(Service, FiveThousandClientsConnectByNameIn500MegabytesOfAddressSpace) {
  if (!installed("cc")) GTEST_SKIP() << "needs a C compiler";
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  if (descriptors.rlim_max < 5100) GTEST_SKIP() << "needs 5,100 descriptors";
  const std::string cap = "ulimit -v 488281";  // This is 500 MB in KiB.
  if (Process(after_shell(cap, {"heartbeat_client", "--help"})).finish() != 0) {
    GTEST_SKIP() << "a sanitizer needs more address space than that just to start";
  }
  // The answer is slow, so that a thread for each client would have 5,000 stacks at once.
  const Preload slow_resolver(R"(
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <netdb.h>
    #include <unistd.h>
    int getaddrinfo(const char* name, const char* service, const struct addrinfo* hints,
                    struct addrinfo** list) {
      __typeof__(getaddrinfo)* real = dlsym(RTLD_NEXT, "getaddrinfo");
      struct addrinfo numeric = *hints;
      numeric.ai_flags = AI_NUMERICHOST;
      write(2, "asked\n", 6);
      usleep(200000);
      return real("127.0.0.1", service, &numeric, list);
    })");
  Process server({"heartbeat_server", "--listen", "0"});
  std::vector<std::string> words = slow_resolver.command(
      {"heartbeat_client", "--connect", fmt::format("service.invalid:{}", server.address().port()),
       "--connections", "5000", "--duration", "5s"});
  words.insert(words.begin(), {"sh", "-c", cap + R"( && exec "$0" "$@")"});
  Process clients(words);
  EXPECT_EQ(clients.finish(), 0) << clients.err.received;
  EXPECT_TRUE(contains(clients.err.received, "asked"));
  EXPECT_EQ(server.finish(SIGTERM), 0);
  EXPECT_TRUE(contains(server.out.received, "served 5000 connections"));
}

}  // namespace
}  // namespace test
