// The threads that share a kernel's parallel loops.
#pragma once

#include <atomic>
#include <cstdint>

namespace ferrule::runtime {

/// Any number of threads may share a pool. It serves one loop at a time, and starts its workers at
/// the first, and again at the first after a fork.
class ThreadPool {
 public:
  /// `thread` is below threads(), and is 0 for the caller.
  using Task = void (*)(void* data, int task, int thread);

  /// While one of these lives, idle workers spin for longer, expecting another loop.
  class Run {
   public:
    explicit Run(ThreadPool& pool);
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run();

   private:
    ThreadPool& pool_;
  };

  /// `threads` counts the caller.
  explicit ThreadPool(int threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Runs tasks 0 to count - 1, and returns when all are done. Each thread starts on a range of its
  /// own, the same in every loop so that it tends to read what it wrote, and then takes from the
  /// ends of the others'. The caller therefore never waits for a worker that has not started.
  ///
  /// Does nothing and returns false if the pool has no workers or is serving another loop.
  bool try_run(int count, Task task, void* data);

 private:
  class Team;
  Team& team();

  int threads_;
  std::atomic<int> runs_{0};
  std::atomic<Team*> team_{nullptr};
};

}  // namespace ferrule::runtime
