// Extents and conditions that a node's operands give. Like those of import/extents.hpp, these
// functions cost nothing where the answer is known, and otherwise check when the model runs.
#pragma once

#include <string>

#include "import/onnx/node.hpp"

namespace ferrule::onnx {

/// The value of an integer scalar, which must be a possible extent.
Sym extent_from(const Node& node, Value scalar, const std::string& name,
                const std::string& complaint);

/// Every element of a bool tensor must be true.
void require_true(const Node& node, Value condition, const std::string& complaint);

/// An operand, which must have this shape, spelt as given.
Value shaped_as(Value x, const Shape& shape, std::string_view role);

}  // namespace ferrule::onnx
