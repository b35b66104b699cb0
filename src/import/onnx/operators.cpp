#include "import/onnx/operators.hpp"

#include <map>

namespace ferrule::onnx {
namespace {

OperatorName split_domain(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return {.type = std::string(name)};
  return {std::string(name.substr(0, dot)), std::string(name.substr(dot + 1))};
}

}  // namespace

const Operator* find_operator(const OperatorName& name) {
  static const auto table = [] {
    std::map<OperatorName, Operator> operators;
    for (const auto family : {activation_operators,       arithmetic_operators,
                              attention_operators,        block_weight_operators,
                              constant_operators,         contraction_operators,
                              control_operators,          detection_operators,
                              determinant_operators,      einsum_operators,
                              feature_operators,          folding_operators,
                              indexing_operators,         integer_layer_operators,
                              integer_product_operators,  microsoft_attention_operators,
                              microsoft_fusion_operators, microsoft_normalization_operators,
                              normalization_operators,    pooling_operators,
                              quantization_operators,     random_operators,
                              recurrent_operators,        reduction_operators,
                              region_operators,           resize_operators,
                              sampling_operators,         search_operators,
                              sequence_operators,         shape_operators,
                              signal_operators,           slicing_operators,
                              training_operators,         tree_operators}) {
      for (const Operator& entry : family()) operators.emplace(split_domain(entry.name), entry);
    }
    return operators;
  }();
  const auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}

}  // namespace ferrule::onnx
