#include "import/tflite/operators.hpp"

#include <map>

namespace ferrule::tflite {

const Operator* find_operator(std::string_view type) {
  static const auto table = [] {
    std::map<std::string_view, Operator> operators;
    for (const auto family :
         {activation_operators, arithmetic_operators, constant_operators, conversion_operators,
          indexing_operators, layout_operators, normalization_operators, pooling_operators,
          product_operators, reduction_operators, resize_operators, spectrum_operators}) {
      for (const Operator& entry : family()) operators.emplace(entry.name, entry);
    }
    return operators;
  }();
  const auto found = table.find(type);
  return found == table.end() ? nullptr : &found->second;
}

}  // namespace ferrule::tflite
