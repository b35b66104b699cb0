// Outputs that go straight to memory. An ordinary store first fetches the line that it writes, so a
// kernel that is too large for the cache moves each output's bytes twice.
#pragma once

#include <set>

#include "loops/kernel.hpp"
#include "schedule/schedule.hpp"
#include "support/target.hpp"

namespace ferrule::cpu {

/// The buffers to stream, wherever a loop nest writes them in order. Stages that read one are
/// rewritten to read a local copy.
std::set<int> choose_streamed_outputs(Kernel& kernel, const Target& target, const Setting& setting);

/// Streaming a part of a cache line costs more than it saves, so a run of stores is this long.
constexpr int64_t kLeastStreamedRunBytes = 4096;

}  // namespace ferrule::cpu
