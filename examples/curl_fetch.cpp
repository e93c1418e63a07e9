// Fetches URLs side by side, with libcurl's sockets and timeouts on this loop. It shows how to host
// any library that asks for "watch this descriptor" and "call me in so many milliseconds".
#include <curl/curl.h>
#include <unistd.h>

#include <deque>
#include <filesystem>
#include <map>

#include "common/program.hpp"
#include "common/text.hpp"

using namespace tickloop;
using namespace std::chrono_literals;

/// How many transfers can run together without using up this process's descriptors.
long transfers_that_fit() {
  // A transfer may hold a socket pair for its look-up, the resolver's own sockets and a socket for
  // each address family, and may leave an idle connection in libcurl's cache.
  constexpr long descriptors_each = 8;
  std::error_code no_proc;
  const long in_use = std::distance(std::filesystem::directory_iterator("/proc/self/fd", no_proc),
                                    std::filesystem::directory_iterator());
  return std::max((::sysconf(_SC_OPEN_MAX) - in_use) / descriptors_each, 1L);
}

class Fetcher {
 public:
  Fetcher(Loop& loop, std::chrono::milliseconds timeout)
      : loop_(loop), timeout_(timeout), timer_(loop, [this] { act(CURL_SOCKET_TIMEOUT, 0); }) {
    if (!multi_) throw std::runtime_error("curl_multi_init failed");
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, on_timeout);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this);
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, max_transfers_);
#if CURL_AT_LEAST_VERSION(8, 20, 0)
    // From this version the multi handle owns the resolver's threads, and would wait for them at
    // exit.
    curl_multi_setopt(multi_.get(), CURLMOPT_QUICK_EXIT, 1L);
#endif
  }

  void fetch(std::string_view url) {
    waiting_.emplace_back(url);
    start_waiting();
  }

  [[nodiscard]] bool all_succeeded() const { return failures_ == 0; }

 private:
  struct Remove {
    CURLM* multi;
    void operator()(CURL* easy) const {
      curl_multi_remove_handle(multi, easy);
      curl_easy_cleanup(easy);
    }
  };
  using Easy = std::unique_ptr<CURL, Remove>;

  struct Transfer {
    std::string url;
    Easy easy;
  };

  static void check(CURLMcode code) {
    if (code != CURLM_OK) throw std::runtime_error(curl_multi_strerror(code));
  }

  static std::size_t discard(char* /*data*/, std::size_t size, std::size_t count, void* /*user*/) {
    return size * count;
  }

  // No exception may cross libcurl, so these two return -1, and `check` throws afterwards.
  static int on_socket(CURL* /*easy*/, curl_socket_t fd, int what, void* self, void* /*mark*/) try {
    static_cast<Fetcher*>(self)->watch(fd, what);
    return 0;
  } catch (const std::exception& error) {
    return -example::report_failure(error);
  }

  static int on_timeout(CURLM* /*multi*/, long milliseconds, void* self) try {
    Timer& timer = static_cast<Fetcher*>(self)->timer_;
    if (milliseconds < 0) {
      timer.stop();
    } else {
      timer.start(std::chrono::milliseconds(milliseconds));
    }
    return 0;
  } catch (const std::exception& error) {
    return -example::report_failure(error);
  }

  /// The queue is ours because libcurl's own counts the time spent waiting against the timeout.
  void start_waiting() {
    for (; !waiting_.empty() && std::ssize(transfers_) < max_transfers_; waiting_.pop_front()) {
      start(waiting_.front());
    }
  }

  void start(const std::string& url) {
    Easy easy(curl_easy_init(), {multi_.get()});
    if (!easy) throw std::runtime_error("curl_easy_init failed");
    CURL* handle = easy.get();
    curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
    curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(handle, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, static_cast<long>(timeout_.count()));
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, discard);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    // Without this, a transfer that times out during its look-up blocks the whole loop until the
    // resolver's thread returns. With it, libcurl abandons that thread, which suits a short run.
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
#endif
    transfers_.emplace(handle, Transfer{url, std::move(easy)});
    check(curl_multi_add_handle(multi_.get(), handle));
  }

  void watch(int fd, int what) {
    if (what == CURL_POLL_REMOVE) {
      watchers_.erase(fd);  // This is safe even from that watcher's own callback.
      return;
    }
    const Io interest = ((what & CURL_POLL_IN) != 0 ? Io::read : Io::none) |
                        ((what & CURL_POLL_OUT) != 0 ? Io::write : Io::none);
    const auto on_ready = [this, fd](Io ready) {
      act(fd, (ready & Io::read ? CURL_CSELECT_IN : 0) |
                  (ready & Io::write ? CURL_CSELECT_OUT : 0) |
                  (ready & Io::error ? CURL_CSELECT_ERR : 0));
    };
    watchers_.try_emplace(fd, loop_, fd, interest, on_ready).first->second.set(interest);
  }

  void act(int fd, int events) {
    int count = 0;
    check(curl_multi_socket_action(multi_.get(), fd, events, &count));
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
      if (message->msg == CURLMSG_DONE) finish(message->easy_handle, message->data.result);
    }
    start_waiting();
    if (transfers_.empty()) loop_.stop();
  }

  void finish(CURL* easy, CURLcode result) {
    const std::string& url = transfers_.at(easy).url;
    long status = 0;
    curl_off_t bytes = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(easy, CURLINFO_SIZE_DOWNLOAD_T, &bytes);
    if (result == CURLE_OK) {
      fmt::print("{} {} bytes {}\n", status, bytes, url);
      example::flush_output();
    } else {
      example::report_failure(std::runtime_error(url + ": " + curl_easy_strerror(result)));
    }
    if (result != CURLE_OK || status >= 400) ++failures_;
    transfers_.erase(easy);
  }

  // libcurl calls back while it cleans up, so its handles must be destroyed first.
  Loop& loop_;
  std::chrono::milliseconds timeout_;
  long max_transfers_ = transfers_that_fit();
  std::deque<std::string> waiting_;
  Timer timer_;
  std::map<int, Watcher> watchers_;
  int failures_ = 0;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                               curl_multi_cleanup};
  std::map<CURL*, Transfer> transfers_;
};

int main(int argc, char** argv) try {
  std::vector<std::string> urls;
  Duration timeout = 30s;
  example::Flags flags("Fetches URLs side by side, and prints the status and size of each.");
  flags.add_arguments("URL", urls, "What to fetch");
  flags.add("--timeout", timeout, "The time allowed for each, from its start; 0 is no limit");
  if (!flags.parse(argc, argv)) return 0;
  example::allow_many_descriptors();

  std::signal(SIGPIPE, SIG_IGN);  // With CURLOPT_NOSIGNAL, libcurl leaves this to the program.
  if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) throw std::runtime_error("no libcurl");
  Loop loop;
  Fetcher fetcher(loop, std::chrono::ceil<std::chrono::milliseconds>(timeout));
  for (const std::string& url : urls) fetcher.fetch(example::trimmed(url));
  loop.run();
  return fetcher.all_succeeded() ? 0 : 1;
} catch (const std::exception& error) {
  return example::report_failure(error);
}
