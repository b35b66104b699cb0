// Tensors of integers that stand for real numbers: into int32, and back.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "graph/builder.hpp"
#include "import/tflite/fixed_point.hpp"
#include "import/tflite/model.hpp"

namespace ferrule::tflite {

/// An element q stands for `scale * (q - zero_point)`.
struct Encoding {
  DType dtype = DType::I8;
  float scale = 1;
  int32_t zero_point = 0;

  int32_t lowest() const { return static_cast<int32_t>(Scalar::lowest(dtype).as_integer()); }
  int32_t highest() const { return static_cast<int32_t>(Scalar::highest(dtype).as_integer()); }
  bool operator==(const Encoding&) const = default;
};

/// A range of real numbers.
struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

/// Refuses a tensor that has no scales, or a zero point that its type does not hold.
const Quantization& quantization_of(const Tensor& tensor);
/// The same for a tensor that must have one scale, and not 0.
Encoding encoding_of(const Tensor& tensor);

/// A scalar if the values are all the same, and otherwise a vector.
template <class T>
Value per_channel(Graph& graph, const std::vector<T>& values) {
  const Array array = Array::of(values);
  const bool is_uniform = std::ranges::count(values, values.at(0)) == std::ssize(values);
  return is_uniform ? generate(graph, {}, element(array, 0)) : constant(graph, array);
}

/// `x` in int32, less its zero point.
Value centered(Value x, int32_t zero_point);

/// An int32 tensor times one factor, or times one for each index along its last axis.
Value rescale(Value x, const std::vector<double>& factors);
inline Value rescale(Value x, double factor) { return rescale(x, std::vector{factor}); }

/// The elements of `output` for int32 multiples of its scale, clamped to the bounds.
Value encode(Value steps, const Encoding& output, Bounds bounds = {});
/// Clamps int32 elements that already have the zero point, and narrows them.
Value saturate(Value x, const Encoding& output, Bounds bounds = {});

/// The int32 nearest to each float, with ties rounded away from zero.
Value nearest_integer(Value x);

/// A function of an 8-bit tensor, as a lookup in a table. `entry` gets each possible element, and
/// gives a literal.
Value tabulate(Value x, const std::function<Expr(int32_t)>& entry);
/// The same for a function of the real numbers that the elements stand for.
Value tabulate(Value x, const Encoding& input, const Encoding& output,
               const std::function<float(float)>& function);

}  // namespace ferrule::tflite
