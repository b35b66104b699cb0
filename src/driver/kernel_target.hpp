// The target of a composite kernel, which `auto` takes from its description and from this machine.
#pragma once

#include <string>
#include <string_view>

#include "ferrule/composite.hpp"
#include "support/target.hpp"

namespace ferrule {

struct KernelTarget {
  Target target;
  std::string note;  ///< Why `auto` has not followed the description, if it has not.
};

/// The GPU drivers are started only if `auto` meets a `process` that asks for a GPU.
KernelTarget find_kernel_target(const KernelOptions& options, std::string_view process);

}  // namespace ferrule
