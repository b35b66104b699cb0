// The loop nest that computes a region of some stages, as a plan says.
#pragma once

#include "loops/region.hpp"
#include "schedule/cpu/plan.hpp"
#include "schedule/vectorizer.hpp"

namespace ferrule::cpu {

/// There is one stage, or there are maps over one domain of which none reads another.
void emit_nest(const Vectorizer& vectorizer, std::span<const Stage> stages, const Plan& plan,
               const Region& region);

}  // namespace ferrule::cpu
