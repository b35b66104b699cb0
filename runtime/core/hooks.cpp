#include "runtime/core/hooks.hpp"

#include <dlpack/dlpack.h>

#include <new>
#include <utility>

#include "runtime/core/gpu_hooks.hpp"
#include "runtime/core/kernel_host.hpp"
#include "runtime/core/registry.hpp"
#include "runtime/formats/device_program.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::runtime {
namespace {

/// Enough that a slow thread holds up the rest by little, and few enough that claiming is cheap.
constexpr int kTasksPerThread = 16;

/// TVM's TVMParallelGroupEnv.
struct TaskGroup {
  void* synchronisation = nullptr;
  int32_t count = 1;
};
using Task = int (*)(int task, TaskGroup* group, void* data);

struct Loop {
  KernelHost* host;
  Task task;
  void* data;
  TaskGroup group;
  std::atomic<bool> failed{false};

  static void run_task(void* self, int task, int thread) {
    Loop& loop = *static_cast<Loop*>(self);
    if (loop.failed.load(std::memory_order_relaxed)) return;
    const Caller outer = std::exchange(
        current_caller, {loop.host, thread, true, loop.host->scratch(thread).depth()});
    if (loop.task(task, &loop.group, loop.data) != 0) loop.failed = true;
    current_caller = outer;
  }
};

// Exceptions cannot pass through a kernel, so each hook turns them into its own way of failing.

void set_last_error(const char* message) noexcept { fail_call({message}); }

/// A count of zero leaves the choice to the runtime.
int parallel_launch(Task task, void* data, int count) noexcept try {
  KernelHost* host = current_caller.host;
  // Only the thread that made the call may be thread 0 of a loop.
  if (host != nullptr && !current_caller.is_in_task && count != 1) {
    host->note_launch();
    ThreadPool& pool = host->pool();
    Loop loop{host, task, data, {.count = count > 0 ? count : kTasksPerThread * pool.threads()}};
    if (pool.try_run(loop.group.count, Loop::run_task, &loop)) return loop.failed ? -1 : 0;
  }
  TaskGroup group{.count = count > 0 ? count : 1};
  for (int id = 0; id < group.count; ++id) {
    if (task(id, &group, data) != 0) return -1;
  }
  return 0;
} catch (const std::bad_alloc&) {
  return fail_call({"there is not enough memory to start its threads"});
}

int launch_one_task(Task task, void* data, int count) noexcept {
  if (count > 1) return fail_call({"a library with barriers cannot choose its number of tasks"});
  TaskGroup group;
  return task(0, &group, data) == 0 ? 0 : -1;
}

int barrier(int /*task*/, TaskGroup* /*group*/) noexcept { return 0; }

int get_function(void* /*module*/, const char* name, void** handle) noexcept try {
  if (std::string_view(name) == formats::kLaunchFunction) {
    *handle = launch_handle();
    return 0;
  }
  RegistrySlot* slot = find_slot(name);
  if (slot == nullptr)
    return fail_call({"it calls '", name, "', but no such function is registered"});
  *handle = slot;
  return 0;
} catch (const std::bad_alloc&) {
  return fail_call({"there is not enough memory to find '", name, "'"});
}

int call_function(void* handle, PackedValue* arguments, int* codes, int count, PackedValue* result,
                  int* result_code) noexcept {
  if (handle == nullptr) return fail_call({"it calls a function that it has not looked up"});
  *result_code = kPackedNull;
  if (handle == launch_handle()) return launch_on_gpu({arguments, static_cast<size_t>(count)});
  const auto& slot = *static_cast<const RegistrySlot*>(handle);
  const Callback callback = callback_in(slot);
  if (callback.function == nullptr) {
    return fail_call({"it calls '", slot.name, "', but no such function is registered"});
  }
  if (callback.function(arguments, codes, count, result, result_code, callback.user.get()) == 0) {
    return 0;
  }
  return fail_call({"its call to '", slot.name, "' failed"});
}

template <class Function>
Hook hook(const char* variable, Function* function) {
  return {variable, reinterpret_cast<void*>(function)};
}

}  // namespace

std::vector<Hook> hooks(bool library_has_barrier) {
  return {
      hook("__TVMAPISetLastError", set_last_error),
      hook("__TVMBackendParallelLaunch", library_has_barrier ? launch_one_task : parallel_launch),
      hook(kBarrierVariable, barrier),
      hook("__TVMBackendAllocWorkspace", allocate_workspace),
      hook("__TVMBackendFreeWorkspace", free_workspace),
      hook("__TVMBackendGetFuncFromEnv", get_function),
      hook(kCallVariable, call_function),
  };
}

int fail_call(std::initializer_list<std::string_view> message) noexcept {
  if (current_caller.host != nullptr) current_caller.host->report(message);
  return -1;
}

void* allocate_workspace(int device_type, int /*device_id*/, uint64_t bytes, int /*code_hint*/,
                         int /*bits_hint*/) noexcept try {
  if (device_type != kDLCPU && device_type != kDLExtDev) return take_gpu_scratch(bytes);
  const Caller& caller = current_caller;
  if (caller.host == nullptr) return allocate(bytes).release();
  ScratchStack& stack = caller.host->scratch(caller.thread);
  const uint64_t limit = caller.host->scratch_limit();
  if (bytes > limit || stack.depth().bytes > limit - bytes) {
    fail_call({"its workspace of ", text(bytes), " bytes would pass the limit, max_memory_bytes"});
    return nullptr;
  }
  void* block = stack.push(bytes);
  if (caller.is_in_task) caller.host->note_task_scratch(caller);
  return block;
} catch (const std::bad_alloc&) {
  fail_call({"there is not enough memory for its workspace"});
  return nullptr;
}

int free_workspace(int device_type, int /*device_id*/, void* block) noexcept try {
  if (device_type == kDLCUDA || device_type == kDLOpenCL) return release_gpu_scratch(block);
  const Caller& caller = current_caller;
  if (caller.host == nullptr) {
    FreeMemory()(block);
    return 0;
  }
  if (caller.host->scratch(caller.thread).release(block)) return 0;
  return fail_call({"it freed a workspace that it does not hold"});
} catch (const std::bad_alloc&) {
  return fail_call({"there is not enough memory for its workspace"});
}

}  // namespace ferrule::runtime
