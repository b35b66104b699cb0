// The table of TFLite's operators. Each file in operators/ defines a family of them and lists it.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "import/outputs.hpp"
#include "import/tflite/node.hpp"

namespace ferrule::tflite {

struct Operator {
  std::string_view name;
  std::function<Outputs(const Node&)> define;
};

using Family = std::vector<Operator>;

Family activation_operators();
Family arithmetic_operators();
Family constant_operators();
Family conversion_operators();
Family indexing_operators();
Family layout_operators();
Family normalization_operators();
Family pooling_operators();
Family product_operators();
Family reduction_operators();
Family resize_operators();
Family spectrum_operators();

/// Null for an operator that Ferrule lacks.
const Operator* find_operator(std::string_view type);

}  // namespace ferrule::tflite
