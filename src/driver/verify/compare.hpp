// Whether two computations of one value agree.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "support/array.hpp"

namespace ferrule {

/// One tensor, or those of a container.
using Tensors = std::vector<Array>;

struct Comparison {
  std::string difference;  ///< Empty if they agree.
  double largest_error = 0;
  size_t roundings = 0;
};

/// A float may be off by `tolerance` times the sum of its magnitude and its tensor's mean one.
/// Integers must be equal unless they are rounded from floats. Those of up to 16 bits may then be a
/// step apart, and of bools and indices one in a hundred may differ.
Comparison compare(const Tensors& actual, const Tensors& expected, bool is_rounded,
                   double tolerance);

}  // namespace ferrule
