// What a kernel gets from the runtime: threads, scratch memory, a GPU and an error channel.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/core/memory.hpp"
#include "runtime/core/packed.hpp"
#include "runtime/core/thread_pool.hpp"

namespace ferrule::runtime {

class GpuQueue;
class KernelHost;

/// The call that a thread works for.
struct Caller {
  KernelHost* host = nullptr;
  int thread = 0;
  bool is_in_task = false;
  ScratchStack::Depth before_task;  ///< Of the thread's scratch memory.
};
extern constinit thread_local Caller current_caller;

/// Calls kernels on behalf of one thread at a time.
class KernelHost {
 public:
  /// The two sizes are the scratch memory to set aside. Kernels may take more.
  /// The stacks grow to what kernels take, up to `max_kept_bytes` each.
  KernelHost(ThreadPool& pool, uint64_t shared_scratch_bytes, uint64_t thread_scratch_bytes,
             uint64_t max_kept_bytes = ScratchStack::kUsualMaxKeptBytes);

  /// False if the kernel failed, and error() then says why.
  bool call(PackedFunction kernel, std::span<PackedValue> arguments, std::span<int> codes);

  std::string_view error() const { return has_error_ ? error_.data() : "it gave no reason"; }

  /// Keeps the first message of a call. Any of the call's threads may report one.
  void report(std::initializer_list<std::string_view> message) noexcept;

  ThreadPool& pool() const { return pool_; }
  ScratchStack& scratch(int thread) { return scratch_[thread]; }

  /// Where the calls that follow queue their work. Null unless the run has a GPU.
  void use_gpu(GpuQueue* queue) { gpu_ = queue; }
  GpuQueue* gpu() const { return gpu_; }

  /// The most scratch memory that each thread may take in the calls that follow.
  void limit_scratch(uint64_t bytes) { scratch_limit_ = bytes; }
  uint64_t scratch_limit() const { return scratch_limit_; }

  // Any thread may claim any task, so each stack grows to what any one task has taken. The next run
  // then allocates nothing, however its tasks fall.

  /// Thread 0 is starting a loop.
  void note_launch();
  /// A task has just taken a block.
  void note_task_scratch(const Caller& caller);

 private:
  /// The most that has been seen.
  struct Demand {
    std::atomic<size_t> bytes{0};
    std::atomic<size_t> blocks{0};
  };

  void raise(Demand& demand, ScratchStack::Depth depth);
  void grow_stacks();

  ThreadPool& pool_;
  GpuQueue* gpu_ = nullptr;
  std::vector<ScratchStack> scratch_;
  Demand at_launch_;
  Demand of_task_;
  std::atomic<bool> has_demand_risen_{false};
  uint64_t scratch_limit_ = UINT64_MAX;
  std::atomic<bool> has_error_{false};
  std::array<char, 1024> error_{};
};

}  // namespace ferrule::runtime
