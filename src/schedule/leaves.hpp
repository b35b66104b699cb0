// How a stage's indices depend on its leaves: its axes, and the variables of its reduction.
#pragma once

#include <optional>

#include "loops/kernel.hpp"

namespace ferrule {

/// The extent of each axis or variable.
Shape extents_of_leaves(const Indices& leaves);
/// How many values they take together.
inline Sym count_of(const Indices& leaves) { return product(extents_of_leaves(leaves)); }

/// Whether `leaf` occurs in any of these indices or conditions.
bool depends_on(const Indices& expressions, const Sym& leaf);
/// Replaces each leaf by the value in the same position.
Substitution leaves_to(Indices leaves, Indices values);

/// The last axis that is longer than 1.
std::optional<int> innermost_axis(const Shape& domain);

/// How far a read moves in its buffer when `leaf` grows by one.
std::optional<Sym> stride_of(const Kernel& kernel, const expr::Read& read, const Sym& leaf);

}  // namespace ferrule
