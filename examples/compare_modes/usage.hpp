// What a process or a thread has cost the machine.
#pragma once

#include <sys/resource.h>

#include <ctime>
#include <tickloop/time.hpp>

namespace compare {

struct Usage {
  static Usage of_process() { return read(RUSAGE_SELF, CLOCK_PROCESS_CPUTIME_ID); }
  static Usage of_this_thread() { return read(RUSAGE_THREAD, CLOCK_THREAD_CPUTIME_ID); }

  friend Usage operator-(Usage a, Usage b) { return {a.cpu - b.cpu, a.sleeps - b.sleeps}; }

  tickloop::Duration cpu{};
  long sleeps = 0;

 private:
  static Usage read(int who, clockid_t clock) {
    rusage usage{};
    timespec time{};
    ::getrusage(who, &usage);
    ::clock_gettime(clock, &time);
    return {std::chrono::seconds(time.tv_sec) + tickloop::Duration(time.tv_nsec), usage.ru_nvcsw};
  }
};

}  // namespace compare
