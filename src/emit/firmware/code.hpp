// A planned network's weights, layers and steps in C. What calls the steps is up to the files.
#pragma once

#include <string>
#include <vector>

#include "emit/firmware/plan.hpp"

namespace ferrule::firmware {

struct Code {
  /// A function `step_k`, of a pointer to each of its tensors and then one to its scratch.
  struct StepFunction {
    std::vector<TensorId> inputs;
    std::vector<TensorId> outputs;
    std::vector<TensorId> inner;  ///< Those that no other step sees.
    bool can_fail = false;

    std::vector<TensorId> parameters() const { return joined(joined(inputs, outputs), inner); }
  };

  struct LayerFunction {
    std::string name;  ///< Equal layers share one.
    std::string kind;
    int64_t weight_bytes = 0;
  };

  std::string weights;
  std::string functions;
  std::vector<StepFunction> steps;
  std::vector<LayerFunction> layers;
  /// A step that fails returns one more than a position here.
  std::vector<std::string> complaints;
  int64_t weight_bytes = 0;
  size_t distinct_layers = 0;
};

Code generate_code(const Network& network, const Plan& plan);

}  // namespace ferrule::firmware
