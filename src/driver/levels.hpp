// The targets of one compilation. An artifact may carry several levels of x86-64.
#pragma once

#include <vector>

#include "ferrule/compiler.hpp"
#include "support/target.hpp"

namespace ferrule {

/// Those that `options.target` lists, with commas between: each once, and the lowest first.
std::vector<Target> find_levels(const CompileOptions& options);

/// The target, with Winograd and tensor cores as the options allow them. "native" gains this CPU's
/// instructions for integer products.
Target with_options(Target target, const CompileOptions& options);

}  // namespace ferrule
