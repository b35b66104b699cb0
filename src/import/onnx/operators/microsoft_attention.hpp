// What com.microsoft's Attention shares with its quantised form, QAttention.
#pragma once

#include <optional>

#include "import/onnx/operators.hpp"

namespace ferrule::onnx {

/// Attention over `projected`: the queries, keys and values side by side in [batch, steps, hidden],
/// with their biases. It reads the attributes, and the operands at these positions. The results are
/// the output and the present state.
Outputs packed_attention(const Node& node, Value projected, int mask_position, int past_position,
                         std::optional<int> bias_position = std::nullopt);

}  // namespace ferrule::onnx
