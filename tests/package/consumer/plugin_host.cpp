// Loads the plugin with dlopen. This program does not link tickloop itself.
#include <dlfcn.h>

#include <cstdio>

int main() {
  void* plugin = ::dlopen(PLUGIN_PATH, RTLD_NOW);
  void* function = plugin != nullptr ? ::dlsym(plugin, "run_a_timer") : nullptr;
  if (function == nullptr) {
    std::fprintf(stderr, "%s\n", ::dlerror());
    return 1;
  }
  const bool ran = reinterpret_cast<bool (*)()>(function)();
  std::puts(ran ? "the plugin ran its timer" : "the plugin's timer did not run");
  return ran ? 0 : 1;
}
