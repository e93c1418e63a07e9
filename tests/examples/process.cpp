#include "examples/process.hpp"

#include <fcntl.h>
#include <spawn.h>

#include <fstream>

namespace test {

Process::Process(std::vector<std::string> words) {
  if (std::filesystem::is_regular_file(path_of(words[0]))) words[0] = path_of(words[0]);
  std::vector<char*> arguments(words.size() + 1);
  std::transform(words.begin(), words.end(), arguments.begin(),
                 [](auto& word) { return word.data(); });

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  std::vector<Fd> child_ends;
  for (Peer* stream : {&out, &err}) {
    std::array<int, 2> ends{};
    EXPECT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
    ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *stream = Peer(Fd(ends[0]));
    posix_spawn_file_actions_adddup2(&actions, child_ends.emplace_back(ends[1]),
                                     stream == &out ? 1 : 2);
  }
  EXPECT_EQ(::posix_spawnp(&pid_, arguments[0], &actions, nullptr, arguments.data(), environ), 0);
  posix_spawn_file_actions_destroy(&actions);
}

Process::~Process() {
  if (pid_ != 0) finish(SIGKILL);
}

Address Process::address() {
  constexpr std::string_view greeting = "listening on ";
  out.read_until([&] { return out.received.find('\n') != std::string::npos; });
  err.read();
  EXPECT_TRUE(out.received.starts_with(greeting)) << err.received;
  return out.received.substr(greeting.size(), out.received.find('\n') - greeting.size());
}

int Process::finish(int signal) {
  if (pid_ == 0) return -1;
  ::kill(pid_, signal);
  if (!out.read_until([&] { return out.ended; }) || !err.read_until([&] { return err.ended; })) {
    ::kill(pid_, SIGKILL);
  }
  int status = 0;
  ::waitpid(std::exchange(pid_, 0), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

Duration Process::cpu_time() const {
  clockid_t clock{};
  timespec time{};
  EXPECT_EQ(::clock_getcpuclockid(pid_, &clock), 0);
  EXPECT_EQ(::clock_gettime(clock, &time), 0);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::size_t Process::resident_bytes() const {
  std::size_t mapped_pages = 0;
  std::size_t resident_pages = 0;
  EXPECT_TRUE(std::ifstream(fmt::format("/proc/{}/statm", pid_)) >> mapped_pages >> resident_pages);
  return resident_pages * static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

Preload::Preload(const std::string& source) {
  Process compiler(
      {"sh", "-c", R"(printf %s "$0" | cc -shared -fPIC -x c - -o "$1" -ldl)", source, path_});
  EXPECT_EQ(compiler.finish(), 0) << compiler.err.received;
}

std::vector<std::string> Preload::command(std::vector<std::string> words) const {
  return after_shell(fmt::format("export LD_PRELOAD='{}' no_proxy='*' "
                                 "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0",
                                 path_),
                     std::move(words));
}

std::vector<std::string> after_shell(const std::string& line, std::vector<std::string> words) {
  words[0] = Process::path_of(words[0]);
  words.insert(words.begin(), {"sh", "-c", line + R"( && exec "$0" "$@")"});
  return words;
}

void expect_failure(Process& process, std::string_view cause) {
  EXPECT_EQ(process.finish(), 1);
  const std::string& message = process.err.received;
  EXPECT_TRUE(contains(message, cause));
  EXPECT_EQ(std::count(message.begin(), message.end(), '\n'), 1) << message;
}

std::string shell(const std::string& command) {
  Process process({"sh", "-c", command});
  EXPECT_EQ(process.finish(), 0) << command << "\n" << process.err.received;
  return process.out.received;
}

bool installed(const std::string& program) {
  return Process({"sh", "-c", "command -v " + program}).finish() == 0;
}

}  // namespace test
