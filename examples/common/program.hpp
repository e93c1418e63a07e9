// What the example programs share: flags, error reports, and shutting down on a signal.
#pragma once

#include <exception>
#include <memory>
#include <string>
#include <tickloop/tickloop.hpp>
#include <vector>

#include "common/duration.hpp"
#include "common/listen.hpp"

namespace CLI {
class App;
}  // namespace CLI

namespace example {

/// CLI11, taught this library's types and compiled once. A variable's value is its default.
class Flags {
 public:
  using Text = const std::string&;

  explicit Flags(Text description);
  ~Flags();

  void add(Text name, tickloop::Address& value, Text help);
  void add(Text name, tickloop::Wake& value, Text help);
  void add(Text name, Duration& value, Text help);
  void add(Text name, std::size_t& value, std::size_t least, std::size_t most, Text help);
  /// A flag that must be given, and may be repeated.
  void add(Text name, std::vector<tickloop::Address>& values, Text help);
  /// Adds `--listen` and `--listen-fd`.
  void add(Listen& listen);
  /// A share from 0 to 1, typed as `1%` or `0.01`.
  void add_share(Text name, double& value, Text help);
  void add_file(Text name, std::string& path, Text help);
  /// A file whose name may not be empty, so that an unset shell variable cannot turn a feature off.
  void add_path(Text name, std::string& path, Text help);
  /// A flag that takes no value.
  void add_switch(Text name, bool& on, Text help);
  /// A comma-separated choice among the names that `chosen` starts with.
  void add_subset(Text name, std::vector<std::string>& chosen, Text help);
  /// An argument that is not a flag, and must be given.
  void add_argument(Text name, tickloop::Address& value, Text help);
  /// One or more arguments that are not flags.
  void add_arguments(Text name, std::vector<std::string>& values, Text help);
  /// A program and its arguments, which are taken as they are.
  void add_command(Text name, std::vector<std::string>& words, Text help);

  /// False if it printed the help. Throws if the arguments are bad.
  [[nodiscard]] bool parse(int argc, const char* const* argv);

 private:
  std::unique_ptr<CLI::App> app_;
};

/// Prints one line that names the cause, and returns the exit status. It allocates nothing, since
/// the cause may be a lack of memory.
int report_failure(const std::exception& error) noexcept;
/// Prints the same line, with `prefix` before the cause.
void report_failure_after(const char* prefix, const std::exception& error) noexcept;

/// Flushes standard output, and throws if any of it was lost. Call it before `main` returns,
/// because the flush that `exit` makes ignores errors.
void flush_output();

/// Does nothing if the path is empty. The mode is that of `fopen`. Throws `std::system_error`.
void write_file(const std::string& path, std::string_view content, const char* mode);

/// Raises this process's limit on descriptors as far as it may go.
void allow_many_descriptors();

/// Prints a server's first line, at once. Throws if it cannot.
void announce(const tickloop::Address& address);

/// SIGINT or SIGTERM shuts the server down, allowing a second, and then stops the loop.
class ShutdownOnSignal {
 public:
  ShutdownOnSignal(tickloop::Loop& loop, tickloop::Server& server);

 private:
  tickloop::Signal interrupt_;
  tickloop::Signal terminate_;
};

}  // namespace example
