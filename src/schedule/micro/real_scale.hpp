// A sum that is scaled in float64, on a core that would need a library call for each step of that.
#pragma once

#include <optional>

#include "schedule/micro/layer.hpp"
#include "schedule/patterns.hpp"

namespace ferrule::micro {

/// If `clamp` is of the integer nearest to an int32 times a constant float64, an expression of
/// integers that gives the same for every int32. Both are rising steps, so it is enough that they
/// rise at the same places, and each place is checked.
std::optional<Expr> scale_in_integers(Layer& layer, const Clamp& clamp);

}  // namespace ferrule::micro
