// The numbers of a plan that a user may override.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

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

}  // namespace ferrule
