#include "runtime/core/kernel_host.hpp"

#include <utility>

namespace ferrule::runtime {

constinit thread_local Caller current_caller;

[[gnu::cold]] KernelHost::KernelHost(ThreadPool& pool, uint64_t shared_scratch_bytes,
                                     uint64_t thread_scratch_bytes, uint64_t max_kept_bytes)
    : pool_(pool) {
  scratch_.reserve(pool.threads());
  for (int thread = 0; thread < pool.threads(); ++thread) {
    scratch_.emplace_back(thread_scratch_bytes + (thread == 0 ? shared_scratch_bytes : 0),
                          max_kept_bytes);
  }
}

bool KernelHost::call(PackedFunction kernel, std::span<PackedValue> arguments,
                      std::span<int> codes) {
  has_error_.store(false, std::memory_order_relaxed);
  PackedValue result{};
  int result_code = kPackedNull;
  const Caller outer = std::exchange(current_caller, {this});
  const int status = kernel(arguments.data(), codes.data(), static_cast<int>(arguments.size()),
                            &result, &result_code, nullptr);
  current_caller = outer;
  if (status != 0) {
    for (ScratchStack& stack : scratch_) stack.clear();
    at_launch_.bytes = of_task_.bytes = 0;
    return false;
  }
  if (has_demand_risen_.load(std::memory_order_relaxed)) grow_stacks();
  return true;
}

void KernelHost::note_launch() { raise(at_launch_, scratch_[0].depth()); }

void KernelHost::note_task_scratch(const Caller& caller) {
  const auto [bytes, blocks] = scratch_[caller.thread].depth();
  const auto [bytes_before, blocks_before] = caller.before_task;
  // A task may have freed what it did not take.
  if (bytes > bytes_before && blocks > blocks_before) {
    raise(of_task_, {bytes - bytes_before, blocks - blocks_before});
  }
}

void KernelHost::raise(Demand& demand, ScratchStack::Depth depth) {
  const auto raise_to = [&](std::atomic<size_t>& most, size_t value) {
    size_t seen = most.load(std::memory_order_relaxed);
    while (seen < value) {
      if (most.compare_exchange_weak(seen, value)) has_demand_risen_ = true;
    }
  };
  raise_to(demand.bytes, depth.bytes);
  raise_to(demand.blocks, depth.blocks);
}

void KernelHost::grow_stacks() {
  has_demand_risen_ = false;
  scratch_[0].reserve({at_launch_.bytes + of_task_.bytes, at_launch_.blocks + of_task_.blocks});
  for (ScratchStack& stack : scratch_) stack.reserve({of_task_.bytes, of_task_.blocks});
}

void KernelHost::report(std::initializer_list<std::string_view> message) noexcept {
  if (has_error_.exchange(true)) return;
  size_t length = 0;
  for (const std::string_view part : message) {
    length += part.copy(error_.data() + length, error_.size() - 1 - length);
  }
  error_[length] = '\0';
}

}  // namespace ferrule::runtime
