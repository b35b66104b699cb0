// Finds the model's inputs that keep an operand from being known at compile time.
#pragma once

#include <map>
#include <set>
#include <string>

#include "graph/region.hpp"
#include "support/rejection.hpp"

namespace ferrule::onnx {

/// What a node throws for such an operand. The value lasts only as long as its graph.
struct UnknownOperand : Rejection {
  UnknownOperand(const std::string& message, Value operand)
      : Rejection(message), operand(operand) {}
  Value operand;
};

/// The regions that have been entered, by their graphs.
using Regions = std::map<const Graph*, const Region*>;

/// The names of the inputs whose elements `x` depends on.
std::set<std::string> inputs_behind(Value x, const Regions& regions);

}  // namespace ferrule::onnx
