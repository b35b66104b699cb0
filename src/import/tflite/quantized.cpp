#include "import/tflite/quantized.hpp"

#include <cmath>

namespace ferrule::tflite {
namespace {

/// The element that is nearest to a number of steps.
int32_t nearest_element(float steps, const Encoding& encoding) {
  const double element = static_cast<double>(std::round(steps)) + encoding.zero_point;
  return static_cast<int32_t>(Scalar::real(encoding.dtype, element).as_integer());
}

}  // namespace

const Quantization& quantization_of(const Tensor& tensor) {
  const DType dtype = dtype_of(tensor);
  if (!is_integer(dtype) || size_of(dtype) > 2)
    fail("tensor '{}' is {}, but must be of quantised integers", tensor.name, type_name(tensor));
  if (tensor.quantization.scales.empty())
    fail("tensor '{}' is {}, but has no scale and zero point", tensor.name, type_name(tensor));
  for (const int32_t zero : tensor.quantization.zero_points) {
    if (Scalar::integer(dtype, zero).as_integer() != zero)
      fail("tensor '{}' is {}, but has the zero point {}", tensor.name, type_name(tensor), zero);
  }
  return tensor.quantization;
}

Encoding encoding_of(const Tensor& tensor) {
  const Quantization& quantization = quantization_of(tensor);
  if (quantization.scales.size() > 1)
    fail("tensor '{}' has {} scales, but must have one", tensor.name, quantization.scales.size());
  if (quantization.scales.front() == 0) fail("tensor '{}' has the scale 0", tensor.name);
  return {dtype_of(tensor), quantization.scales.front(), quantization.zero_points.front()};
}

Value centered(Value x, int32_t zero_point) {
  const Value wide = cast(x, DType::I32);
  return zero_point == 0 ? wide : wide - zero_point;
}

Value rescale(Value x, const std::vector<double>& factors) {
  std::vector<int32_t> significands;
  std::vector<int32_t> lefts;
  std::vector<int32_t> rights;
  for (const double factor : factors) {
    const Multiplier multiplier = to_multiplier(factor);
    significands.push_back(multiplier.significand);
    lefts.push_back(std::max(multiplier.exponent, 0));
    rights.push_back(std::max(-multiplier.exponent, 0));
  }
  Graph& graph = x.graph();
  return map(
      {x, per_channel(graph, significands), per_channel(graph, lefts), per_channel(graph, rights)},
      [](std::span<const Expr> at) { return rescale(at[0], at[1], at[2], at[3]); });
}

Value encode(Value steps, const Encoding& output, Bounds bounds) {
  // Clamping first keeps the sum from wrapping.
  const int32_t zero = output.zero_point;
  const Value clamped = clamp(steps, nearest_element(bounds.low / output.scale, output) - zero,
                              nearest_element(bounds.high / output.scale, output) - zero);
  return cast(zero == 0 ? clamped : clamped + zero, output.dtype);
}

Value saturate(Value x, const Encoding& output, Bounds bounds) {
  return cast(clamp(x, nearest_element(bounds.low / output.scale, output),
                    nearest_element(bounds.high / output.scale, output)),
              output.dtype);
}

Value nearest_integer(Value x) {
  return map({x}, [](std::span<const Expr> at) { return nearest_integer(at[0]); });
}

Value tabulate(Value x, const std::function<Expr(int32_t)>& entry) {
  constexpr int kEntries = 256;
  const int32_t lowest = Encoding{x.dtype()}.lowest();
  const Array table(entry(lowest).dtype(), {kEntries});
  for (int position = 0; position < kEntries; ++position) {
    const Expr value = entry(lowest + position);
    FERRULE_ASSERT(value.as<Scalar>() != nullptr);
    set_element(table, position, *value.as<Scalar>());
  }
  return take(constant(x.graph(), table), centered(x, lowest), 0);
}

Value tabulate(Value x, const Encoding& input, const Encoding& output,
               const std::function<float(float)>& function) {
  const float inverse = 1 / output.scale;
  return tabulate(x, [&](int32_t element) {
    const float result = function(input.scale * static_cast<float>(element - input.zero_point));
    return Scalar::integer(output.dtype, nearest_element(result * inverse, output));
  });
}

}  // namespace ferrule::tflite
