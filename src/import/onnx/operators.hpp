// The table of ONNX's operators. Each file in operators/ defines a family of them and lists it.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "import/onnx/node.hpp"
#include "import/outputs.hpp"

namespace ferrule::onnx {

/// The versions of the standard domain whose changes to these operators are all accounted for.
constexpr int64_t kOldestOpset = 1;
constexpr int64_t kNewestOpset = 29;

struct Operator {
  std::string_view name;  ///< Such as "Conv", or "com.microsoft.FusedConv" in another domain.
  std::function<Outputs(const Node&)> define;
};

using Family = std::vector<Operator>;

Family activation_operators();
Family arithmetic_operators();
Family attention_operators();
Family block_weight_operators();
Family constant_operators();
Family contraction_operators();
Family control_operators();
Family detection_operators();
Family determinant_operators();
Family einsum_operators();
Family feature_operators();
Family folding_operators();
Family indexing_operators();
Family integer_layer_operators();
Family integer_product_operators();
Family microsoft_attention_operators();
Family microsoft_fusion_operators();
Family microsoft_normalization_operators();
Family normalization_operators();
Family pooling_operators();
Family quantization_operators();
Family random_operators();
Family recurrent_operators();
Family reduction_operators();
Family region_operators();
Family resize_operators();
Family sampling_operators();
Family search_operators();
Family sequence_operators();
Family shape_operators();
Family signal_operators();
Family slicing_operators();
Family training_operators();
Family tree_operators();

/// Null for an operator that Ferrule lacks.
const Operator* find_operator(const OperatorName& name);

}  // namespace ferrule::onnx
