#include "sys/child.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <sstream>
#include <vector>

#include "sys/pipe_end.hpp"
#include "sys/thread.hpp"

namespace tickloop::detail {
namespace {

/// glibc has a function for this only from 2.36.
int open_pidfd(pid_t pid) noexcept { return static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)); }

void require_no_nul(std::string_view text, const char* what) {
  if (text.find('\0') != std::string_view::npos) throw system_failure(EINVAL, what, "holds a NUL");
}

/// The pointers last as long as the launch and our own environment do.
std::vector<char*> environment_of(const Launch& launch) {
  std::vector<char*> entries;
  for (char** entry = environ; !launch.clear_environment && entry != nullptr && *entry != nullptr;
       ++entry)
    entries.push_back(*entry);
  for (const std::string& change : launch.environment) {
    require_no_nul(change, "a variable");
    const std::string prefix = change.substr(0, change.find('=')) + '=';
    if (prefix.size() == 1) throw system_failure(EINVAL, "a variable has no name");
    std::erase_if(entries, [&](std::string_view entry) { return entry.starts_with(prefix); });
    if (change.size() >= prefix.size()) entries.push_back(const_cast<char*>(change.c_str()));
  }
  entries.push_back(nullptr);
  return entries;
}

std::vector<char*> arguments_of(const Launch& launch) {
  if (launch.command.empty() || launch.command[0].empty())
    throw system_failure(ENOENT, "the command is empty");
  std::vector<char*> words;
  for (const std::string& word : launch.command) {
    require_no_nul(word, "an argument");
    words.push_back(const_cast<char*>(word.c_str()));
  }
  words.push_back(nullptr);
  return words;
}

/// The child would only tell us the error, and not that it was the directory's.
Descriptor open_directory(std::string_view path) {
  if (path.empty()) return {};
  require_no_nul(path, "the directory");
  const std::string inside = std::string(path) + "/.";  // This also checks that we may enter it.
  return Descriptor(checked(::open(inside.c_str(), O_PATH | O_CLOEXEC), "directory", path));
}

void require_statuses_kept() {
  struct sigaction action {};
  ::sigaction(SIGCHLD, nullptr, &action);
  if (action.sa_handler == SIG_IGN || (action.sa_flags & SA_NOCLDWAIT) != 0)
    throw system_failure(ECHILD, "SIGCHLD is ignored, so the kernel would not keep the status");
}

/// Says what two of the errors leave unsaid.
std::system_error spawn_failure(int error, const std::string& program, int directory) {
  const char* hint = "";
  if (error == ENOEXEC) hint = "a script needs a #! line";
  if (error == ENOENT && program.find('/') != std::string::npos &&
      ::faccessat(directory, program.c_str(), F_OK, 0) == 0)
    hint = "its interpreter, which a CR at the end of a #! line would spoil";
  else if (error == ENOENT && program.find(' ') != std::string::npos)
    hint = "no shell splits the command into words";
  if (*hint == '\0') return {error, std::system_category()};
  return {error, std::system_category(), hint};
}

pid_t spawn(const Launch& launch) {
  const std::vector<char*> arguments = arguments_of(launch);
  const std::vector<char*> environment = environment_of(launch);
  const Descriptor directory = open_directory(launch.directory);
  const auto require = [](int error) {
    if (error != 0) throw system_failure(error, "posix_spawn");
  };

  posix_spawn_file_actions_t actions;
  require(::posix_spawn_file_actions_init(&actions));
  const Finally free_actions([&] { ::posix_spawn_file_actions_destroy(&actions); });
  if (directory) require(::posix_spawn_file_actions_addfchdir_np(&actions, directory.get()));
  for (int number = 0; const int source : launch.streams) {
    if (source >= 0) require(::posix_spawn_file_actions_adddup2(&actions, source, number));
    ++number;
  }

  posix_spawnattr_t attributes;
  require(::posix_spawnattr_init(&attributes));
  const Finally free_attributes([&] { ::posix_spawnattr_destroy(&attributes); });
  // Signals that are blocked or ignored would stay so across the exec.
  sigset_t signals;
  sigemptyset(&signals);
  require(::posix_spawnattr_setsigmask(&attributes, &signals));
  sigfillset(&signals);
  require(::posix_spawnattr_setsigdefault(&attributes, &signals));
  // A group within our session would be in the background, and would stop if it read the terminal.
  const int group = launch.own_group ? POSIX_SPAWN_SETSID : 0;
  require(::posix_spawnattr_setflags(
      &attributes, static_cast<short>(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | group)));

  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(),
                                   environment.data());
  if (error != 0)
    throw spawn_failure(error, launch.command[0], directory ? directory.get() : AT_FDCWD);
  return pid;
}

/// The whole of a small file, or nothing if it cannot be read.
std::string contents_of(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 1024> piece{};
  for (ssize_t size = 0; file && (size = ::read(file.get(), piece.data(), piece.size())) > 0;)
    text.append(piece.data(), static_cast<std::size_t>(size));
  return text;
}

/// Whether the thread with this folder in /proc has yet to stop. Its state follows its name.
bool is_active(const std::string& thread) {
  const std::string status = contents_of(thread + "/stat");
  const std::size_t name_end = status.rfind(") ");
  return name_end != std::string::npos && std::strchr("RSD", status[name_end + 2]) != nullptr;
}

/// The numbers that name the entries of a folder in /proc.
std::vector<pid_t> ids_in(const std::string& path) {
  std::vector<pid_t> ids;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    const auto id = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
    if (id > 0) ids.push_back(id);
  }
  return ids;
}

/// The children of `parent`, or none if /proc does not list them. It has been sent SIGSTOP, but may
/// be in the middle of a fork, so we wait for it until `deadline`.
std::vector<pid_t> children_of(pid_t parent, std::chrono::steady_clock::time_point deadline) {
  std::vector<pid_t> children;
  const std::string threads = "/proc/" + std::to_string(parent) + "/task/";
  for (const pid_t id : ids_in(threads)) {
    const std::string thread = threads + std::to_string(id);
    while (is_active(thread) && std::chrono::steady_clock::now() < deadline) ::usleep(20);
    std::istringstream list(contents_of(thread + "/children"));
    for (pid_t child = 0; list >> child;) children.push_back(child);
  }
  return children;
}

/// Kills a process and its descendants, except for daemons, which have a session of their own. All
/// are stopped first. So none can start another, free a pid by reaping, or take the death of the
/// one before it in a pipeline for the end of its input.
void kill_family(pid_t head) noexcept {
  std::vector<pid_t> family;
  try {
    // The /proc of another namespace would give other processes these numbers.
    if (std::filesystem::read_symlink("/proc/self") != std::to_string(::getpid())) return;
    const pid_t session = ::getsid(head);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
    const auto add = [&](const std::vector<pid_t>& candidates) {
      for (const pid_t pid : candidates) {
        if (::getsid(pid) == session &&
            std::find(family.begin(), family.end(), pid) == family.end())
          family.push_back(pid);
      }
    };
    family.push_back(head);
    // If it leads a session, that identifies even the orphans.
    if (session == head) add(ids_in("/proc"));
    // NOLINTNEXTLINE(modernize-loop-convert): the family grows meanwhile.
    for (std::size_t i = 0; i < family.size(); ++i) {
      if (::kill(family[i], SIGSTOP) == 0) add(children_of(family[i], deadline));
    }
  } catch (const std::exception&) {
    // Without /proc or memory, we kill those that we have found.
  }
  // The children go first, while their stopped parents still keep their pids from being reused.
  std::for_each(family.rbegin(), family.rend(), [](pid_t pid) { ::kill(pid, SIGKILL); });
}

void wait_for(pid_t pid) noexcept {
  while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) continue;
}

}  // namespace

Child::Child(const Launch& launch) : own_group_(launch.own_group) {
  require_statuses_kept();
  // This shows that the kernel has pidfds and we have room for one, before anything has run.
  pidfd_ = Descriptor(checked(open_pidfd(::getpid()), "pidfd_open"));
  pid_ = spawn(launch);
  pidfd_ = {};
  pidfd_ = Descriptor(open_pidfd(pid_));
  if (pidfd_) return;
  const int error = errno;
  if (signal(SIGKILL)) wait_for(pid_);
  throw system_failure(error, "pidfd_open");
}

Child::~Child() {
  if (reap()) return;
  pollfd entry{fd(), POLLIN, 0};
  if (signal(SIGKILL)) ::poll(&entry, 1, 100);
  if (reap()) return;
  try {
    start_quiet_thread([pid = pid_] { wait_for(pid); }).detach();
  } catch (const std::exception&) {
    // It stays a zombie until we exit, which is better than waiting for it without end.
  }
}

bool Child::signal(int number) const noexcept {
  if (!is_ours()) return false;
  if (number == SIGKILL) kill_family(pid_);
  return ::kill(own_group_ ? -pid_ : pid_, number) == 0;
}

std::optional<Child::End> Child::end() noexcept {
  siginfo_t info{};
  if (!is_ours() ||
      ::waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT) < 0) {
    reaped_ = true;
    return End();
  }
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? End{info.si_status, {}} : End{{}, info.si_status};
}

bool Child::reap() noexcept {
  if (!end()) return false;
  if (own_group_) signal(SIGKILL);
  if (is_ours()) wait_for(pid_);
  reaped_ = true;
  pidfd_ = {};
  return true;
}

Descriptor open_null_device() {
  Descriptor device(checked(::open("/dev/null", O_RDWR | O_CLOEXEC), "open", "/dev/null"));
  return is_standard(device.get()) ? duplicate(device.get()) : std::move(device);
}

}  // namespace tickloop::detail
