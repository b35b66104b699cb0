// Casts to and from the storage-only types, as operations on their bits, so that a code generator
// need only move them. float16 is the exception: most targets have instructions for it.
#pragma once

#include "graph/expr.hpp"

namespace ferrule {

/// `cast(x, result)`, in casts that every code generator has.
Expr expand_cast(const Expr& x, DType result);

}  // namespace ferrule
