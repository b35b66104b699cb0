// What the ranges of values allow a stage's expression to leave out.
#pragma once

#include "graph/expr.hpp"

namespace ferrule {

/// Drops conversions that lose nothing, as between a quantiser and the reader of its steps, and
/// converts small floats to integers without the checks of a saturating cast. No result changes.
Expr cheapen_conversions(const Expr& root);

}  // namespace ferrule
