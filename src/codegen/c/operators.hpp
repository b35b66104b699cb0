// Scalar operators as C expressions that mean what graph/scalar.hpp says, for every input.
#pragma once

#include <span>
#include <string>

#include "graph/scalar.hpp"

namespace ferrule::c_backend {

/// The operands are names or literals, so each may be written more than once. `type` is that of the
/// last.
std::string spell(Op op, DType result, DType type, std::span<const std::string> operands);

}  // namespace ferrule::c_backend
