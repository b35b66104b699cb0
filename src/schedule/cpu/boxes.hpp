// The loop nest of a stage whose tiles are boxes.
#pragma once

#include "loops/region.hpp"
#include "schedule/cpu/plan.hpp"
#include "schedule/vectorizer.hpp"

namespace ferrule::cpu {

/// `shortcut` where that is finite, and `reduction` elsewhere. A box computes the reduction only if
/// some point of it has to.
Expr unless_finite(const Expr& shortcut, const Expr& reduction);

/// There is one stage. If it has a reduction, that is in the form above.
void emit_boxes(const Vectorizer& vectorizer, std::span<const Stage> stages, const Plan& plan,
                const Region& region);

}  // namespace ferrule::cpu
