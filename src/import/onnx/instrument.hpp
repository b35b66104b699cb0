// Rewrites an ONNX model so that another engine shows its intermediate tensors.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "support/dtype.hpp"

namespace ferrule::onnx {

struct Tap {
  std::string tensor;  ///< Of the main graph.
  std::string input;   ///< If not empty, a new input that the main graph's nodes read in its place.
  DType dtype = DType::F32;
};

/// The model, with the tapped tensors as its only outputs.
std::vector<std::byte> instrument(std::span<const std::byte> model, const std::vector<Tap>& taps);

}  // namespace ferrule::onnx
