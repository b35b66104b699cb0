// Removes what a C compiler would warn of.
#pragma once

#include "loops/ir.hpp"

namespace ferrule::loops {

/// Drops the values and registers that no store, requirement or index depends on, and marks as
/// unused the buffers that nothing then touches. The function has no grids.
void remove_dead_code(Function& function);

}  // namespace ferrule::loops
