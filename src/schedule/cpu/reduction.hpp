// The loops of a reduction, for all the points of a register tile at once.
#pragma once

#include <functional>
#include <vector>

#include "schedule/cpu/plan.hpp"
#include "schedule/vectorizer.hpp"

namespace ferrule::cpu {

/// Called in each turn of the innermost loop, with the number of terms before it and in it.
using TurnHook = std::function<void(const Sym& first_term, int terms)>;

/// Computes the reduction at each point, and adds it to the point's values.
void emit_reduction(const Vectorizer& vectorizer, const Plan& plan, const Expr& reduction,
                    std::vector<Point>& points, const TurnHook& each_turn);

}  // namespace ferrule::cpu
