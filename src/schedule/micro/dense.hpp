// Convolutions and matrix products of bytes, on the core's dot product.
#pragma once

#include "schedule/micro/emitter.hpp"

namespace ferrule::micro {

/// Computes a region of a stage, if it sums products of small integers and int8 weights, and is
/// not depthwise. Otherwise it writes nothing and returns false.
bool emit_dense(Emitter& out, const Stage& stage, const Region& region);

}  // namespace ferrule::micro
