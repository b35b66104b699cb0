// The loop IR's product of fixed-point fractions.
#pragma once

#include "codegen/llvm/module.hpp"

namespace ferrule::llvm_backend {

/// The operands are those of loops::MultiplyFractions.
ValueRef multiply_fractions(const Writer& out, ValueRef a, ValueRef b, int lanes);

}  // namespace ferrule::llvm_backend
