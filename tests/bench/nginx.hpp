// Runs the nginx that TICKLOOP_NGINX names.
#pragma once

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "bench.hpp"
#include "child.hpp"

namespace bench {

/// A temporary folder, which is removed with all that it holds.
class Folder {
 public:
  Folder() { require(::mkdtemp(path_.data()) != nullptr, "cannot make a temporary folder"); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "tickloop-bench-XXXXXX";
};

inline bool has_nginx() { return std::getenv("TICKLOOP_NGINX") != nullptr; }

/// Returns once it is listening. Without a master process, the one process that we start is the
/// worker. Paths in `configuration` are within `folder`, which must outlive the process.
inline void start_nginx(std::optional<Child>& process, const Folder& folder,
                        const std::string& configuration) {
  std::ofstream(folder.path() + "/nginx.conf")
      << configuration
      << "daemon off; master_process off; pid nginx.pid; error_log stderr notice;\n"
         "events { worker_connections 1024; }\n";
  process.emplace(std::getenv("TICKLOOP_NGINX"),
                  fmt::format("-e stderr -p '{}' -c nginx.conf 2>&1", folder.path()));
  process->line("getrlimit");
}

}  // namespace bench
