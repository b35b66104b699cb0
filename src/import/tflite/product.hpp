// The arithmetic that every convolution and matrix product shares. An operator says how its factors
// are multiplied; their types decide whether that is in floats or in integers, and what follows.
#pragma once

#include <cstdint>
#include <functional>

#include "import/tflite/node.hpp"

namespace ferrule::tflite {

/// How a hybrid operator, which has float inputs and int8 weights, quantises its input as it runs.
enum class Dynamic : uint8_t { Symmetric, Asymmetric };

/// How int32 sums become 8-bit results.
enum class Rounding : uint8_t {
  Twice,  ///< By a Multiplier.
  Once,   ///< In float64.
};

struct Product {
  int input = 0;  ///< The positions of the operands.
  int weights = 1;
  int bias = 2;          ///< It may be left out.
  int channel_axis = 0;  ///< Of the weights. The result has its channels last.
  int8_t fused_activation = 0;
  Rounding rounding = Rounding::Twice;
  Dynamic dynamic = Dynamic::Asymmetric;
  /// How many of the last axes of the input, and of the result, share one dynamic scale.
  int row_axes = 1;
  /// Whether int8 weights may have a zero point, which most kernels would ignore.
  bool allows_offset = false;
};

using Multiply = std::function<Value(Value x, Value weights)>;

/// `x` is the node's input, perhaps reshaped.
Value compute_product(const Node& node, Value x, const Product& product, const Multiply& multiply);

}  // namespace ferrule::tflite
