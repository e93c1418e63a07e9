// The whole loop against a simple model, with random calls from outside and inside callbacks.
//
// Every callback first checks that the model expects it, and then makes more random calls.
#include <deque>
#include <map>

#include "support/common.hpp"
#include "support/seeds.hpp"

namespace test {
namespace {

struct Thrown {};

class World {
 public:
  explicit World(Random& random)
      : random_(random),
        loop_({.time_slice = random.one_in(2) ? 0ms : 1ms, .manual_clock = true}) {}

  void play() {
    for (int step = 0; step < 300 && !testing::Test::HasFailure(); ++step) {
      act();
      fuel_ = 30;
      try {
        const TimePoint end = loop_.now() + any_duration();
        if (random_.one_in(3)) {
          loop_.poll();
        } else if (loop_.advance(end - loop_.now()) && loop_.now() == end) {
          check_nothing_is_owed();
        }
      } catch (const Thrown&) {
        // The model carries on as it was: nothing may be lost.
      }
    }
  }

 private:
  struct Expected {
    int name;
    TimePoint due;
    Duration period;
  };
  using Schedule = std::multimap<TimePoint, Expected>;

  struct TimerSlot {
    Timer timer;
    int name = 0;
  };

  /// Another library's descriptor, which it closes and reopens without telling anybody.
  struct File {
    Pair pair;
    int name = -1;
    int reader = 0;  // The name of the watcher that was called last, or zero if none has been.
    bool readable = false;
  };

  struct WatchSlot {
    Watcher watcher;
    int name = 0;
    int file = 0;  // The name of the file that had its number when it was last set.
    bool reading = false;
  };

  Duration any_duration() { return random_.one_in(4) ? 0ns : 100us * random_.any_scale(14); }

  void act() {
    TimerSlot& slot = timers_[random_.below(timers_.size())];
    const int choice = random_.below(14);
    if (choice < 2) {
      unschedule(slot.name);
      slot.name = ++names_;
      slot.timer = Timer(loop_, timer_callback(slot.name));
    } else if (choice < 5) {
      start(slot);
    } else if (choice == 5) {
      EXPECT_EQ(slot.timer.stop(), unschedule(slot.name));
    } else if (choice == 6) {
      move(slot, timers_[random_.below(timers_.size())]);
    } else if (choice < 9) {
      use_owned_timer();
    } else if (choice == 9) {
      post();
    } else if (choice == 10) {
      if (random_.one_in(4)) loop_.stop();
      loop_.stall(any_duration());
    } else {
      use_watcher(watches_[random_.below(watches_.size())]);
    }
  }

  void schedule(int name, TimePoint due, Duration period) {
    unschedule(name);
    schedule_.emplace(std::max(due, loop_.now()), Expected{name, due, period});
  }

  bool unschedule(int name) {
    return std::erase_if(schedule_, [&](auto& item) { return item.second.name == name; }) > 0;
  }

  void start(TimerSlot& slot) {
    if (slot.name == 0) return slot.timer.start(1s);
    const TimePoint due = loop_.now() + any_duration() - 1ms;
    const Duration period = random_.one_in(4) ? 50ms + any_duration() : 0s;
    schedule(slot.name, due, period);
    if (period == 0s) return slot.timer.start_at(due);
    slot.timer.start_every_at(due, period, Missed::burst);
  }

  void move(TimerSlot& from, TimerSlot& to) {
    if (&from == &to) return;
    unschedule(to.name);
    to.timer = std::move(from.timer);
    to.name = std::exchange(from.name, 0);
  }

  void use_owned_timer() {
    if (!owned_.empty() && random_.one_in(2)) {
      const auto [name, id] =
          owned_[owned_.size() - 1 - random_.below(std::min<std::size_t>(owned_.size(), 8))];
      EXPECT_EQ(loop_.cancel(id), unschedule(name));
      return;
    }
    const int name = ++names_;
    const Duration delay = any_duration();
    schedule(name, loop_.read_clock() + delay, 0s);
    owned_.emplace_back(name, loop_.after(delay, timer_callback(name)));
  }

  Task timer_callback(int name) {
    return [this, held = std::make_unique<int>(name)] {
      ASSERT_FALSE(schedule_.empty());
      const auto [deadline, expected] = *schedule_.begin();
      ASSERT_EQ(expected.name, *held);
      ASSERT_LE(deadline, loop_.now());
      schedule_.erase(schedule_.begin());
      if (expected.period > 0s) schedule(*held, expected.due + expected.period, expected.period);
      misbehave();
      ASSERT_EQ(expected.name, *held) << "the captures must outlive the call";
    };
  }

  void post() {
    tasks_.push_back(++names_);
    loop_.post([this, name = names_] {
      ASSERT_FALSE(tasks_.empty());
      ASSERT_EQ(tasks_.front(), name);
      tasks_.pop_front();
      misbehave();
    });
  }

  /// The file that the watcher is to hear of, or null.
  File* file_of(const WatchSlot& slot) {
    for (File& file : files_) {
      if (slot.reading && file.name == slot.file) return &file;
    }
    return nullptr;
  }

  void use_file(File& file) {
    if (random_.one_in(2) && file.name > 0) {
      if (!std::exchange(file.readable, true)) file.pair.poke();
      return;
    }
    // A copy keeps the file in the epoll set, where the end of its peer makes it ready for ever.
    if (random_.one_in(2)) copy_ = Fd(::dup(file.pair.near));
    file.pair.near.close();
    file.pair.far.close();
    file.name = -1;
    file.reader = 0;
    file.readable = false;
    if (random_.one_in(4)) {  // One of our own sockets takes a number that is free.
      own_ = UdpSocket(loop_, "0", {.on_datagram = [this](auto&&...) { datagrams_ = 0; }});
      datagrams_ = 0;
    }
    if (random_.one_in(4)) return;
    file.pair = Pair();
    file.name = ++names_;
  }

  void use_watcher(WatchSlot& slot) {
    File& file = files_[random_.below(files_.size())];
    const int choice = random_.below(8);
    if (choice < 3) return use_file(file);
    if (choice == 3) {
      slot.reading = false;
      random_.one_in(2) ? slot.watcher.set(Io::none) : void(slot = {});
      if (datagrams_ == 0 && !own_.send_to("x", own_.address())) ++datagrams_;
      return;
    }
    if (file.name < 0) return;
    if (slot.name == 0 || choice == 4) {
      slot.name = ++names_;
      slot.watcher = Watcher(loop_, file.pair.near, Io::read, watcher_callback(slot));
    } else if (slot.watcher.fd() == file.pair.near) {
      slot.watcher.set(Io::read);
    } else {
      slot.watcher.set(file.pair.near, Io::read);
    }
    slot.file = file.name;
    slot.reading = true;
  }

  Callback<void(Io)> watcher_callback(WatchSlot& slot) {
    return [this, &slot, name = slot.name](Io) {
      File* file = file_of(slot);
      ASSERT_TRUE(slot.name == name && file != nullptr);
      // Only another watcher of the same file can have taken the byte first.
      ASSERT_TRUE(file->readable || (file->reader != 0 && file->reader != name));
      char byte = 0;
      ASSERT_EQ(::read(file->pair.near, &byte, 1) == 1, std::exchange(file->readable, false));
      file->reader = name;
      misbehave();
    };
  }

  void misbehave() {
    for (int calls = random_.below(4); calls > 0 && fuel_ > 0; --calls, --fuel_) act();
    if (fuel_ > 0 && random_.one_in(15)) throw Thrown();
  }

  void check_nothing_is_owed() {
    EXPECT_TRUE(schedule_.empty() || schedule_.begin()->first > loop_.now());
    EXPECT_TRUE(tasks_.empty());
    for (const WatchSlot& slot : watches_) EXPECT_FALSE(file_of(slot) && file_of(slot)->readable);
    EXPECT_EQ(datagrams_, 0);
  }

  Random& random_;
  Loop loop_;
  int names_ = 0;
  int fuel_ = 0;  // the calls that callbacks may still make, so that an instant settles
  Schedule schedule_;
  std::deque<int> tasks_;
  std::vector<std::pair<int, TimerId>> owned_;
  std::array<TimerSlot, 8> timers_;
  std::array<File, 3> files_;
  std::array<WatchSlot, 4> watches_;
  Fd copy_;
  UdpSocket own_;
  int datagrams_ = 0;
};

TEST(LoopModel, RandomCallsFromEverywhereMatchTheModel) {
  for_each_seed(60, [](Random& random) { World(random).play(); });
}

}  // namespace
}  // namespace test
