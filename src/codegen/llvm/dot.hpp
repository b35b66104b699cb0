// The loop IR's dot product, in each target's own instruction.
#pragma once

#include <span>

#include "codegen/llvm/operators.hpp"

namespace ferrule::llvm_backend {

/// The operands are those of loops::Dot, and the result has `lanes` sums.
ValueRef emit_dot(const Writer& out, std::span<const Operand> operands, int lanes);

}  // namespace ferrule::llvm_backend
