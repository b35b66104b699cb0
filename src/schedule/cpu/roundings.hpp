// Cheaper forms of the roundings that follow each product of a fixed-point model.
#pragma once

#include "graph/expr.hpp"

namespace ferrule::cpu {

/// No result changes.
Expr cheapen_roundings(const Expr& root);

}  // namespace ferrule::cpu
