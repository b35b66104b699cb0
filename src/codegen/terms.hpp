// The order in which generated code adds up a symbolic integer.
#pragma once

#include <vector>

#include "support/sym.hpp"

namespace ferrule {

/// The terms, from the one that changes least often. Each partial sum can then be hoisted out of
/// the loops that it doesn't depend on.
std::vector<Term> outermost_first(const Sym& expression);

}  // namespace ferrule
