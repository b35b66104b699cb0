// The hooks' side of a GPU kernel: its launches and its scratch memory go to the running call's
// queue. Each fails as the hook that calls it does.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/core/packed.hpp"

namespace ferrule::runtime {

/// What a kernel gets for formats::kLaunchFunction, and keeps. It points to nothing, so it means
/// the same to every copy of this runtime that has the library open.
inline void* launch_handle() { return reinterpret_cast<void*>(1); }

int launch_on_gpu(std::span<const PackedValue> arguments) noexcept;
void* take_gpu_scratch(uint64_t bytes) noexcept;
int release_gpu_scratch(void* block) noexcept;

}  // namespace ferrule::runtime
