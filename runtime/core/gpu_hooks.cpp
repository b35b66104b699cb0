#include "runtime/core/gpu_hooks.hpp"

#include <exception>

#include "runtime/core/gpu.hpp"
#include "runtime/core/hooks.hpp"
#include "runtime/core/kernel_host.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::runtime {
namespace {

GpuQueue& running_queue() {
  const Caller& caller = current_caller;
  if (caller.host == nullptr || caller.host->gpu() == nullptr || caller.is_in_task)
    refuse("it uses a GPU, but was not called on one");
  return *caller.host->gpu();
}

}  // namespace

int launch_on_gpu(std::span<const PackedValue> arguments) noexcept try {
  running_queue().launch(arguments);
  return 0;
} catch (const std::exception& error) {
  return fail_call({error.what()});
}

void* take_gpu_scratch(uint64_t bytes) noexcept try {
  GpuQueue& queue = running_queue();
  if (bytes > current_caller.host->scratch_limit())
    refuse("its workspace of ", bytes, " bytes would pass the limit, max_memory_bytes");
  return queue.take_scratch(bytes);
} catch (const std::exception& error) {
  fail_call({error.what()});
  return nullptr;
}

int release_gpu_scratch(void* block) noexcept try {
  if (!running_queue().release_scratch(block)) refuse("it freed a workspace that it does not hold");
  return 0;
} catch (const std::exception& error) {
  return fail_call({error.what()});
}

}  // namespace ferrule::runtime
