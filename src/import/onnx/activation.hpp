// Activation functions that several operators apply, some of which name one in an attribute.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/builder.hpp"

namespace ferrule::onnx {

using Activation = std::function<Value(Value)>;

Value exact_gelu(Value x);
Value tanh_gelu(Value x);
/// log(1 + exp(x)), which neither overflows for large x nor rounds to zero for very negative x.
Value softplus(Value x);

/// Finds functions by name. Each takes the next alpha and beta, if it has them and any are left.
class ActivationReader {
 public:
  ActivationReader(std::vector<float> alphas, std::vector<float> betas)
      : alphas_(std::move(alphas)), betas_(std::move(betas)) {}

  Activation read(const std::string& spelling);

 private:
  std::vector<float> alphas_;
  std::vector<float> betas_;
};

}  // namespace ferrule::onnx
