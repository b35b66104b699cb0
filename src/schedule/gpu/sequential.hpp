// Scans and scatters. Neither uses atomics, so every run gives the same bits.
#pragma once

#include "schedule/gpu/emitter.hpp"

namespace ferrule::gpu {

void emit_sequential(Emitter& out, const Node& node, const Gpu& gpu);

}  // namespace ferrule::gpu
