// A plugin that links the static library, and has thread-local data of its own.
//
// If any of the library's thread-local data used the initial-exec model, all of the plugin's would
// have to fit in the little space that glibc keeps spare, and dlopen would fail.
#include <array>
#include <tickloop/timer.hpp>

thread_local std::array<char, 2048> plugin_data{};

extern "C" bool run_a_timer() {
  tickloop::Loop loop;
  tickloop::Timer timer(loop, [&] {
    plugin_data.back() = 1;
    loop.stop();
  });
  timer.start_at(loop.now() + std::chrono::milliseconds(1));
  loop.run_for(std::chrono::seconds(30));
  return plugin_data.back() == 1;
}
