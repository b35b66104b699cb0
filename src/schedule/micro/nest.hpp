// The loop nest for any stage: maps, pools, depthwise convolutions, and products of floats.
#pragma once

#include "schedule/micro/emitter.hpp"

namespace ferrule::micro {

/// Computes a region of a stage in the order of its memory, a register tile at a time. The tiles at
/// the ends of a row have their own code, so those between test no borders.
void emit_nest(Emitter& out, const Stage& stage, const Region& region);

}  // namespace ferrule::micro
