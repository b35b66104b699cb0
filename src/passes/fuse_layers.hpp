// Fusion for a machine whose memory is scarcer than its time.
#pragma once

#include "passes/fuse.hpp"

namespace ferrule {

/// Each kernel computes one tensor, with no local stage.
/// - A contraction or a reduction takes the maps that follow it as its epilogue.
/// - Other maps join their user if it reads each element once.
/// - A tensor is stored in its narrowest form: each reader widens it again, and takes off its zero
///   point.
/// - The parts of a concatenation are computed straight into their slices.
///
/// The graph is static, and has no control and no externs.
Fusion fuse_layers(const Graph& graph);

}  // namespace ferrule
