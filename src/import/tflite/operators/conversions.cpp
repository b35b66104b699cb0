// From one element type to another.
#include <algorithm>

#include "import/tflite/operators.hpp"

namespace ferrule::tflite {
namespace {

/// A tensor's scales or zero points, ready to be broadcast against `x`.
template <class T>
Value parameter(Value x, const Quantization& quantization, const std::vector<T>& values) {
  const Value vector = per_channel(x.graph(), values);
  if (vector.rank() == 0) return vector;
  if (quantization.axis >= x.rank() || x.extent(quantization.axis) != vector.extent(0)) {
    fail("it has {} scales along axis {} for a tensor of shape {}", values.size(),
         quantization.axis, to_string(x.shape()));
  }
  return along_axis(vector, quantization.axis, x.rank());
}

Value quantize(const Node& node) {
  const Tensor& tensor = node.output_tensor();
  if (node.input(0).dtype() != DType::F32) {
    const Encoding input = encoding_of(node.input_tensor(0));
    const Encoding output = encoding_of(tensor);
    const double factor = static_cast<double>(input.scale) / output.scale;
    return encode(rescale(centered(node.input(0), input.zero_point), factor), output);
  }
  const Value x = node.input(0);
  const Quantization& output = quantization_of(tensor);
  if (std::ranges::count(output.scales, 0) > 0) fail("tensor '{}' has the scale 0", tensor.name);
  constexpr int kBeyondAnyElement = 1 << 20;
  const Value steps = nearest_integer(
      clamp(x / parameter(x, output, output.scales), -kBeyondAnyElement, kBeyondAnyElement));
  return saturate(steps + parameter(x, output, output.zero_points), {dtype_of(tensor)});
}

Value dequantize(const Node& node) {
  const Value x = node.input(0);
  if (x.dtype() == DType::F16) return cast(x, DType::F32);
  const Quantization& input = quantization_of(node.input_tensor(0));
  return cast(cast(x, DType::I32) - parameter(x, input, input.zero_points), DType::F32) *
         parameter(x, input, input.scales);
}

/// A sparse constant is already whole when it is read.
Value densify(const Node& node) { return node.input(0); }

Value convert(const Node& node) {
  if (is_complex(node.input_tensor(0)) || is_complex(node.output_tensor()))
    fail("complex numbers are not supported here");
  return cast(node.input(0), dtype_of(node.output_tensor()));
}

}  // namespace

Family conversion_operators() {
  return {
      {"CAST", convert},
      {"DENSIFY", densify},
      {"DEQUANTIZE", dequantize},
      {"QUANTIZE", quantize},
  };
}

}  // namespace ferrule::tflite
