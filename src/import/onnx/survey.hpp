// What a model would use once its functions were expanded, found without expanding them.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>

#include "import/onnx/model.hpp"

namespace ferrule::onnx {

struct OperatorUse {
  size_t count = 0;
  std::string example;  ///< The name of one node that uses the operator.
};

/// The operators, other than functions, that the main graph reaches. Fails if a function is
/// recursive, or if they nest or expand past a limit. A function that `is_opaque` counts as an
/// operator.
std::map<OperatorName, OperatorUse> survey(
    const Model& model, const std::function<bool(const OperatorName&)>& is_opaque = {});

}  // namespace ferrule::onnx
