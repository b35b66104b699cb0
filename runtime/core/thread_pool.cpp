#include "runtime/core/thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "runtime/core/fork.hpp"

namespace ferrule::runtime {
namespace {

constexpr size_t kCacheLineBytes = 64;

/// Longer than the usual gap between two loops, and than the usual wait for the last task.
constexpr std::chrono::microseconds kSpinTime{200};
/// About what waking a thread costs. A caller that comes back sooner finds the workers ready.
constexpr std::chrono::microseconds kLingerTime{30};
constexpr int kSpinsPerClockReading = 32;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

/// A counter that threads wait on. Changing it costs a system call only if one of them sleeps.
class alignas(kCacheLineBytes) Signal {
 public:
  uint32_t value() const { return value_.load(); }

  void raise() {
    ++value_;
    if (sleepers_ > 0) futex(FUTEX_WAKE_PRIVATE, INT_MAX);
  }

  /// Returns once the value is no longer `seen`. It spins for longer while `is_expected()`.
  template <class Predicate>
  void wait(uint32_t seen, const Predicate& is_expected) {
    const auto start = std::chrono::steady_clock::now();
    while (std::chrono::steady_clock::now() - start < (is_expected() ? kSpinTime : kLingerTime)) {
      for (int spin = 0; spin < kSpinsPerClockReading; ++spin) {
        if (value() != seen) return;
        relax();
      }
    }
    ++sleepers_;
    while (value() == seen) futex(FUTEX_WAIT_PRIVATE, seen);
    --sleepers_;
  }

 private:
  void futex(int operation, uint32_t argument) {
    syscall(SYS_futex, &value_, operation, argument, nullptr, nullptr, 0);
  }

  std::atomic<uint32_t> value_{0};
  std::atomic<int> sleepers_{0};
};

/// The tasks that are left of one thread's share.
class alignas(kCacheLineBytes) Share {
 public:
  void assign(int64_t begin, int64_t end) {
    range_.store({static_cast<int>(begin), static_cast<int>(end)}, std::memory_order_release);
  }

  std::optional<int> claim(bool from_front) {
    Range range = range_.load(std::memory_order_relaxed);
    while (range.begin < range.end) {
      const Range rest =
          from_front ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (range_.compare_exchange_weak(range, rest, std::memory_order_acquire)) {
        return from_front ? range.begin : rest.end;
      }
    }
    return std::nullopt;
  }

 private:
  struct alignas(uint64_t) Range {
    int begin;
    int end;
  };
  std::atomic<Range> range_{Range{0, 0}};
};

}  // namespace

/// The workers of one process, and all that they touch.
///
/// A thread reads the loop only while it holds a claimed task that it has not reported, and the
/// loop cannot end before it reports. A worker that wakes late thus either finds nothing to claim,
/// or joins whichever loop is current.
class ThreadPool::Team {
 public:
  Team(int threads, const std::atomic<int>& runs) : runs_(runs), shares_(threads) {
    workers_.reserve(threads - 1);
    try {
      for (int thread = 1; thread < threads; ++thread)
        workers_.emplace_back(&Team::work, this, thread);
    } catch (const std::system_error&) {
      // The threads that did start take over the shares of those that the system refused.
      return;
    }
  }

  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    stopping_ = true;
    started_.raise();
    for (std::thread& worker : workers_) worker.join();
  }

  bool is_in_this_process() const { return generation_ == fork_generation(); }

  bool try_run(int count, Task task, void* data) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    task_ = task;
    data_ = data;
    unreported_.store(count, std::memory_order_relaxed);
    const uint32_t finished_before = finished_.value();
    const int64_t threads = std::ssize(shares_);
    for (int64_t thread = 0; thread < threads; ++thread) {
      shares_[thread].assign(thread * count / threads, (thread + 1) * count / threads);
    }
    started_.raise();
    if (!take_part(0)) finished_.wait(finished_before, [] { return true; });
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  void work(int thread) {
    pthread_setname_np(pthread_self(), "ferrule");
    for (uint32_t seen = started_.value(); !stopping_; seen = started_.value()) {
      if (take_part(thread)) finished_.raise();
      started_.wait(seen, [this] { return runs_.load(std::memory_order_relaxed) > 0; });
    }
  }

  /// Runs tasks until none is left to claim. True for the one thread that completes the loop.
  bool take_part(int thread) {
    int done = 0;
    for (size_t step = 0; step < shares_.size(); ++step) {
      Share& share = shares_[(thread + step) % shares_.size()];
      while (const std::optional<int> task = share.claim(step == 0)) {
        task_(data_, *task, thread);
        ++done;
      }
    }
    return done > 0 && unreported_.fetch_sub(done, std::memory_order_acq_rel) == done;
  }

  Signal started_;
  Signal finished_;
  alignas(kCacheLineBytes) std::atomic<int> unreported_{0};
  std::atomic<bool> busy_{false};
  Task task_ = nullptr;
  void* data_ = nullptr;
  alignas(kCacheLineBytes) std::atomic<bool> stopping_{false};
  uint64_t generation_ = fork_generation();
  const std::atomic<int>& runs_;
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
};

ThreadPool::Run::Run(ThreadPool& pool) : pool_(pool) { ++pool_.runs_; }
ThreadPool::Run::~Run() { --pool_.runs_; }

// A team that was inherited through fork is abandoned, since its threads cannot be joined.
ThreadPool::~ThreadPool() {
  const Team* team = team_;
  if (team != nullptr && team->is_in_this_process()) delete team;
}

ThreadPool::Team& ThreadPool::team() {
  const auto is_usable = [](const Team* team) {
    return team != nullptr && team->is_in_this_process();
  };
  if (!is_usable(team_)) {
    const auto lock = lock_process();
    if (!is_usable(team_)) team_ = new Team(threads_, runs_);
  }
  return *team_;
}

bool ThreadPool::try_run(int count, Task task, void* data) {
  return threads_ > 1 && count > 0 && team().try_run(count, task, data);
}

}  // namespace ferrule::runtime
