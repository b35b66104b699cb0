// The numbers of a plan that a user may override.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "loops/kernel.hpp"

namespace ferrule {

struct Choice {
  std::string name;  ///< Such as "out1.vectors".
  int64_t value = 0;
  int64_t least = 1;
  int64_t most = 1;
  std::string meaning;
};

/// Sees each choice as the schedule would make it, and returns a value in its range.
using Chooser = std::function<int64_t(const Choice&)>;

/// The value of a choice about one stage, whose name goes before the choice's own.
int64_t offer(const Chooser& choose, const Kernel& kernel, size_t stage, Choice choice);

}  // namespace ferrule
