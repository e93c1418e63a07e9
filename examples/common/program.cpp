#include "common/program.hpp"

#include <fmt/ranges.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <limits>
#include <sstream>

#include "common/text.hpp"

namespace example {
namespace {

/// Adds a flag whose text goes through `read`, which throws `std::invalid_argument`.
CLI::Option* add_flag(CLI::App& app, const std::string& name, const std::string& type,
                      const std::string& help, const std::function<void(std::string_view)>& read) {
  const auto store = [name, read](const std::string& text) {
    try {
      read(text);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(name + ": " + error.what());
    }
  };
  return app.add_option_function<std::string>(name, store, help)->type_name(type)->take_last();
}

std::string one_of(const std::vector<std::string>& names, std::string_view text) {
  std::string name = keyword(text);
  std::replace(name.begin(), name.end(), '_', '-');
  if (std::find(names.begin(), names.end(), name) != names.end()) return name;
  throw std::invalid_argument(
      fmt::format("unknown choice \"{}\"; use {}", one_line(text, 40), fmt::join(names, ", ")));
}

std::size_t whole_number(std::string_view text, std::size_t least, std::size_t most) {
  text = trimmed(text);
  std::size_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= least && value <= most) return value;
  throw std::invalid_argument(
      fmt::format("\"{}\" is not a whole number from {} to {}", one_line(text, 40), least, most));
}

double share_of(std::string_view text) {
  const auto bad = [&](std::string_view cause) {
    return std::invalid_argument(fmt::format("bad share \"{}\": {}", one_line(text, 40), cause));
  };
  // No share reaches a thousand, so a comma can only be a decimal one.
  std::string number = keyword(text);
  std::replace(number.begin(), number.end(), ',', '.');
  double value = 0;
  const char* last = number.data() + number.size();
  const auto [end, error] = std::from_chars(number.data(), last, value);
  const std::string_view unit = trimmed({end, last});
  const bool percent = unit == "%" || unit == "percent";
  if (error != std::errc() || !std::isfinite(value) || !(percent || unit.empty()))
    throw bad("write a percentage or a fraction: 1% or 0.01");
  if (std::signbit(value)) throw bad("it must not be negative");
  if (value > 100) throw bad("it is over 100%");
  if (!percent && value == 1) throw bad("it is ambiguous; write 1% or 100%");
  if (!percent && value > 1)
    throw bad(fmt::format("a fraction is at most 1; for a percentage write {:g}%", value));
  // Rounding makes 0.7% the very same number as 0.007.
  return std::round(value * (percent ? 1e10 : 1e12)) / 1e12;
}

tickloop::Task shut_down(tickloop::Loop& loop, tickloop::Server& server) {
  return [&] {
    try {
      server.shutdown(std::chrono::seconds(1), [&loop] { loop.stop(); });
    } catch (const std::bad_alloc&) {
      loop.stop();  // With no memory to wait in, the connections get no grace.
    }
  };
}

}  // namespace

Flags::Flags(Text description) : app_(std::make_unique<CLI::App>(description)) {}

Flags::~Flags() = default;

void Flags::add(Text name, tickloop::Address& value, Text help) {
  add_flag(*app_, name, "ADDR", help, [&](std::string_view text) {
    value = text;
  })->default_str(to_string(value));
}

void Flags::add(Text name, tickloop::Wake& value, Text help) {
  add_flag(*app_, name, "MODE", help, [&](std::string_view text) {
    const bool timerfd = one_of({"timeout", "timerfd"}, text) == "timerfd";
    value = timerfd ? tickloop::Wake::timerfd : tickloop::Wake::timeout;
  })->default_str(std::string(to_string(value)));
}

void Flags::add(Text name, Duration& value, Text help) {
  const double milliseconds = std::chrono::duration<double, std::milli>(value).count();
  add_flag(*app_, name, "D", help, [&](std::string_view text) { value = parse_duration(text); })
      ->default_str(milliseconds < 1000 ? fmt::format("{}ms", milliseconds)
                                        : fmt::format("{}s", milliseconds / 1000));
}

void Flags::add(Text name, std::size_t& value, std::size_t least, std::size_t most, Text help) {
  add_flag(*app_, name, "N", help, [&value, least, most](std::string_view text) {
    value = whole_number(text, least, most);
  })->default_str(std::to_string(value));
}

void Flags::add(Text name, std::vector<tickloop::Address>& values, Text help) {
  add_flag(*app_, name, "ADDR", help, [&](std::string_view text) { values.emplace_back(text); })
      ->trigger_on_parse()
      ->required();
}

void Flags::add(Listen& listen) {
  add_flag(*app_, "--listen", "ADDR", "HOST:PORT, PORT or unix:PATH", [&](std::string_view text) {
    listen.set_address(text);
  })->default_str(to_string(listen.address()));
  add_flag(
      *app_, "--listen-fd", "N", "Use this inherited listening socket; systemd passes 3",
      [&](std::string_view text) {
        listen.inherit(static_cast<int>(whole_number(text, 0, std::numeric_limits<int>::max())));
      });
}

void Flags::add_share(Text name, double& value, Text help) {
  add_flag(*app_, name, "P%", help, [&](std::string_view text) {
    value = share_of(text);
  })->default_str(fmt::format("{:g}%", 100 * value));
}

void Flags::add_file(Text name, std::string& path, Text help) {
  app_->add_option(name, path, help)->type_name("FILE");
}

void Flags::add_path(Text name, std::string& path, Text help) {
  add_flag(*app_, name, "FILE", help, [&](std::string_view text) {
    if (text.empty()) throw std::invalid_argument("the file's name is empty");
    path = text;
  });
}

void Flags::add_switch(Text name, bool& on, Text help) { app_->add_flag(name, on, help); }

void Flags::add_subset(Text name, std::vector<std::string>& chosen, Text help) {
  const auto read = [&chosen, names = chosen](std::string_view text) {
    chosen.clear();
    std::istringstream list{std::string(text)};
    for (std::string item; std::getline(list, item, ',');) {
      if (trimmed(item).empty()) continue;
      const std::string known = one_of(names, item);
      if (std::find(chosen.begin(), chosen.end(), known) == chosen.end()) chosen.push_back(known);
    }
    if (chosen.empty()) throw std::invalid_argument("the list is empty");
  };
  add_flag(*app_, name, "A,B", fmt::format("{}: {}", help, fmt::join(chosen, ", ")), read)
      ->expected(1, -1)
      ->allow_extra_args()
      ->join(',');
}

void Flags::add_argument(Text name, tickloop::Address& value, Text help) {
  add_flag(*app_, name, "ADDR", help, [&](std::string_view text) { value = text; })
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw)
      ->required();
}

void Flags::add_arguments(Text name, std::vector<std::string>& values, Text help) {
  app_->add_option(name, values, help)->required();
}

void Flags::add_command(Text name, std::vector<std::string>& words, Text help) {
  // CLI11 would read a word such as [a,b] as a list, so we take the words that it has left alone.
  app_->prefix_command()->footer(name + ": " + help)->final_callback([this, &words, name] {
    words = app_->remaining();
    if (!words.empty() && words[0] == "--") {
      words.erase(words.begin());
    } else if (!words.empty() && words[0].starts_with('-')) {
      throw CLI::ExtrasError({words[0]});
    }
    if (words.empty()) throw CLI::RequiredError(name);
  });
}

bool Flags::parse(int argc, const char* const* argv) {
  try {
    app_->parse(argc, argv);
    return true;
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app_->help());
    flush_output();
    return false;
  }
}

int report_failure(const std::exception& error) noexcept {
  report_failure_after("", error);
  return 1;
}

void report_failure_after(const char* prefix, const std::exception& error) noexcept {
  std::array<char, 401> text{};
  std::ranges::transform(std::string_view(error.what()).substr(0, text.size() - 1), text.begin(),
                         without_control);
  std::fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, prefix, text.data());
}

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

void write_file(const std::string& path, std::string_view content, const char* mode) {
  if (path.empty()) return;
  const auto failure = [&path](int code) {
    return std::system_error(code, std::generic_category(), "cannot write to " + path);
  };
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) throw failure(errno);
  const bool written = std::fwrite(content.data(), 1, content.size(), file) == content.size();
  const int write_error = errno;
  if (std::fclose(file) != 0) throw failure(errno);
  if (!written) throw failure(write_error);
}

void allow_many_descriptors() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

void announce(const tickloop::Address& address) {
  fmt::print("listening on {}\n", address);
  flush_output();
}

ShutdownOnSignal::ShutdownOnSignal(tickloop::Loop& loop, tickloop::Server& server)
    : interrupt_(loop, SIGINT, shut_down(loop, server)),
      terminate_(loop, SIGTERM, shut_down(loop, server)) {}

}  // namespace example
