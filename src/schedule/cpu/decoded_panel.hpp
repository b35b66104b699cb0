// Packed weights that many tiles read are decoded for them all at once, a panel and a pass at a
// time.
#pragma once

#include <vector>

#include "schedule/cpu/plan.hpp"
#include "schedule/vectorizer.hpp"

namespace ferrule::cpu {

/// With no more rows than this, a tile decodes for itself.
constexpr int kMaxUndecodedRows = 3;

/// Writes the right factor of `pass`, a sum of products, into the plan's buffer for that. Returns
/// the same sum with its right factor read from there. `points` are a row of a tile.
Expr decode_panel(const Vectorizer& vectorizer, const Plan& plan, const Stage& stage,
                  const Expr& pass, const std::vector<Point>& points);

}  // namespace ferrule::cpu
