// What the definition of an operator returns: one tensor or several.
#pragma once

#include <utility>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

struct Outputs {
  // NOLINTBEGIN(google-explicit-constructor)
  Outputs(Value only) : values{only} {}
  Outputs(std::vector<Value> all) : values(std::move(all)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Value> values;
};

}  // namespace ferrule
