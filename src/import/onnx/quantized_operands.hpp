// The scales and zero points that come with the operands and results of quantised operators.
#pragma once

#include <optional>

#include "import/onnx/node.hpp"

namespace ferrule::onnx {

/// An operand of int8 or uint8.
Value steps_input(const Node& node, int position);

/// A scale or a zero point that has one element, or one for each index along `axis` of `x`. It is
/// lined up to broadcast against `x`.
Value parameter_along(const Node& node, int position, Value x, int axis, std::string_view role);

/// An optional zero point with one element.
std::optional<Value> scalar_zero_point(const Node& node, int position);

/// The real values of the operand at `position`, which its scale and zero point follow.
Value dequantized_input(const Node& node, int position);

/// Rounds `steps`, which are already divided by their scale, and adds the zero point at `position`.
/// The result has the zero point's type, or `fallback` if there is none.
Value finish_steps(const Node& node, Value steps, int position, DType fallback);

/// Quantises with the scale at `position` and the zero point after it.
Value quantized_output(const Node& node, Value x, int position, DType fallback);

/// A tensor as uint8, over a range that includes all its elements and zero.
struct DynamicallyQuantized {
  explicit DynamicallyQuantized(Value x);

  Value steps;
  Value scale;
  Value zero;
};

}  // namespace ferrule::onnx
