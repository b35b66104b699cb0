// Runs AArch64 artifacts on any host, under qemu-user, with a runtime that is built for it.
#pragma once

#include <span>
#include <vector>

#include "support/array.hpp"
#include "support/target.hpp"

namespace ferrule::harness {

/// Whether the target's code can only run in another process, and so not on the guarded executor.
bool is_emulated(const Target& target);

/// Throws Error with the runtime's message if that refuses, and std::runtime_error if it dies.
std::vector<Array> run_emulated(std::span<const std::byte> artifact, const Target& target,
                                const std::vector<Array>& inputs, int threads);

}  // namespace ferrule::harness
