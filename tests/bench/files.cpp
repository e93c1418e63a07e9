// The download of a file from the page cache: by `send_file`, by a pump that reads and sends, and
// from nginx's HTTP server. This thread is the client of all three, the servers take turns, and
// each is charged its own process's CPU time. Without TICKLOOP_NGINX only ours are measured.
//
// Where the system uses BBR, all three cost more, and the figures swing from run to run.
#include <fmt/format.h>

#include <deque>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "child.hpp"
#include "contest.hpp"
#include "nginx.hpp"

namespace bench {
namespace {

constexpr std::size_t file_size = 64'000'000;

/// A running server, and one connection to it that is kept alive. A read waits for at most 10 s.
class FileServer {
 public:
  /// `name` is "nginx", or an argument for file_server. It serves "file" from `folder`.
  FileServer(const std::string& name, const Folder& folder) {
    client_.emplace(name == "nginx" ? start_theirs(folder) : start_ours(name, folder));
    const timeval limit{10, 0};
    ::setsockopt(client_->fd(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
  }

  /// Milliseconds of CPU for each gigabyte.
  [[nodiscard]] double download() const {
    const double before = process_->cpu_seconds();
    client_->send("GET /file HTTP/1.1\r\nHost: localhost\r\n\r\n");
    const std::string head = read_head();
    require(
        head.starts_with("HTTP/1.1 200 ") &&
            head.find(fmt::format("\r\nContent-Length: {}\r\n", file_size)) != std::string::npos,
        "a server did not offer the whole file");
    for (std::size_t got = 0; got < file_size;) {
      const ssize_t count = client_->receive(file_size - got, 0);
      require(count > 0, "a server lost part of a file");
      got += static_cast<std::size_t>(count);
    }
    require(client_->drain() == 0, "a server sent more than the file");
    return (process_->cpu_seconds() - before) * 1e12 / file_size;
  }

 private:
  std::uint16_t start_ours(const std::string& mode, const Folder& folder) {
    process_.emplace(TICKLOOP_FILE_SERVER, fmt::format("'{}/file' {}", folder.path(), mode));
    return process_->port();
  }

  /// Like ours, it keeps the file open and writes no log. The paths for temporary files would
  /// otherwise be the system's.
  std::uint16_t start_theirs(const Folder& folder) {
    const std::uint16_t port = Listener().port();  // nginx refuses port 0.
    start_nginx(process_, folder,
                fmt::format("http {{ sendfile on; tcp_nopush on; access_log off;\n"
                            "  open_file_cache max=16; keepalive_requests 1000000;\n"
                            "  client_body_temp_path temp; proxy_temp_path temp;\n"
                            "  fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;\n"
                            "  server {{ listen 127.0.0.1:{}; root .; }} }}\n",
                            port));
    return port;
  }

  /// It takes none of the body.
  [[nodiscard]] std::string read_head() const {
    std::string head(1024, '\0');
    // A head is written at once, and the body that follows fills the rest.
    ::recv(client_->fd(), head.data(), head.size(), MSG_PEEK | MSG_WAITALL);
    const std::size_t end = head.find("\r\n\r\n");
    require(end != std::string::npos, "a server did not answer a request");
    head.resize(end + 4);
    require(client_->receive(head.size(), 0) == std::ssize(head), "cannot read a reply's head");
    return head;
  }

  std::optional<Child> process_;
  std::optional<Socket> client_;
};

}  // namespace

void add_files() {
  add("files/download/ms a GB", 9, [] {
    const Folder folder;
    // Writing it leaves it in the page cache.
    std::ofstream(folder.path() + "/file") << std::string(file_size, 'x');
    std::vector<std::string> names{"send_file", "pump"};
    if (has_nginx()) names.emplace_back("nginx");
    std::shuffle(names.begin(), names.end(), std::random_device());
    std::deque<FileServer> running;
    Rounds rounds;
    for (const std::string& name : names) {
      const FileServer& server = running.emplace_back(name, folder);
      rounds.emplace_back(name, [&server] { return server.download(); });
    }
    return take_turns(rounds);
  });
}

}  // namespace bench
