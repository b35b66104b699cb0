// Conversions between element types: casts, quantisation and its inverse.
#include <limits>

#include "graph/quantized.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/tensors.hpp"
#include "support/float_format.hpp"

namespace ferrule::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

bool is_float8(DType type) { return is_float(type) && width_of(type) == 8; }

/// A cast to an 8-bit float that gives its largest value in place of an overflow.
Value cast_saturating(const Node& node, Value x, DType type) {
  x = cast(x, DType::F32);
  const Value clamped = clamp(x, -largest_of(type), largest_of(type));
  // Before opset 24 the types with no negative zero took an infinity for NaN.
  const bool keeps_infinity = node.opset() < 24 && !format_of(type).has_negative_zero();
  return cast(keeps_infinity ? where(equal(abs(x), kInfinity), x, clamped) : clamped, type);
}

Value cast_to_power_of_two(Value x, bool saturates, std::string_view direction) {
  constexpr DType kType = DType::F8E8M0;
  const Value magnitude = abs(cast(x, DType::F32));
  const Value clamped = clamp(magnitude, Scalar::lowest(kType).as_real(), largest_of(kType));
  Value power = cast(cast(clamped, kType), DType::F32);
  if (direction == "up") power = where(less(power, clamped), power * 2, power);
  if (direction == "down") power = where(less(clamped, power), power * 0.5, power);
  return cast(saturates ? power : where(equal(clamped, magnitude), power, kNan), kType);
}

Value convert(const Node& node, DType type) {
  const Value x = node.input(0);
  const bool saturates = node.flag("saturate", true);
  const std::string_view direction = node.choice("round_mode", {"up", "down", "nearest"});
  if (type == DType::F8E8M0) return cast_to_power_of_two(x, saturates, direction);
  if (is_float8(type) && saturates) return cast_saturating(node, x, type);
  // ONNX's tests have a float wrap, where an integer of 2 or 4 bits cannot hold it.
  const bool wraps = is_integer(type) && is_storage_only(type) && is_float(x.dtype());
  return cast(wraps ? cast(x, DType::I32) : x, type);
}

Value cast_to(const Node& node) { return convert(node, to_dtype(node.integer("to"))); }
Value cast_like(const Node& node) { return convert(node, node.input(1).dtype()); }

Value reinterpret(const Node& node) {
  const Value x = node.input(0);
  const DType type = to_dtype(node.integer("to"));
  // A bool is a byte here, but one whose other values cannot be held.
  const auto as_bits = [](DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; };
  if (width_of(as_bits(x.dtype())) != width_of(as_bits(type)))
    reject("{} and {} do not have the same number of bits", x.dtype(), type);
  return map({x}, [&](std::span<const Expr> element) {
    return cast(bitcast(cast(element[0], as_bits(x.dtype())), as_bits(type)), type);
  });
}

/// Lines up a scale or a zero point with `x`. It is for the whole tensor, for each index along an
/// axis, or for each block along an axis.
Value aligned(const Node& node, Value parameter, Value x, std::string_view role) {
  const int64_t block = node.integer("block_size", 0);
  const int64_t stated_axis = node.integer("axis", 1);
  if (block < 0) reject("the attribute 'block_size' must not be negative, but is {}", block);
  if (parameter.rank() <= 1 && product(parameter.shape()) == 1) return reshape(parameter, {});

  if (parameter.rank() == 1 && !is_static(parameter.shape()) && stated_axis >= x.rank()) {
    return reshape(conform(parameter, {1}, fmt::format("its {} must have one element", role)), {});
  }

  const int axis = resolve_axis(stated_axis, x.rank());
  Shape expected{x.extent(axis)};
  Indices indices{Sym::axis(axis, x.extent(axis))};
  if (block > 0) {
    expected = x.shape();
    expected[axis] = ceil_div(x.extent(axis), block);
    indices = axes_of(x.shape());
    indices[axis] = indices[axis] / block;
  }
  const std::string complaint = fmt::format("its {} has shape {}, but the input needs {}", role,
                                            to_string(parameter.shape()), to_string(expected));
  if (block > 0 || parameter.rank() != 1)
    return view(conform(parameter, expected, complaint), x.shape(), indices);
  // A free length may turn out to be 1.
  return view(
      parameter, x.shape(),
      {indices[0] * broadcast_step(node.graph(), parameter.extent(0), expected[0], complaint)});
}

DType type_attribute(const Node& node, std::string_view name, DType fallback) {
  const int64_t element_type = node.integer(name, 0);
  return element_type == 0 ? fallback : to_dtype(element_type);
}

Value zero_point(const Node& node, DType quantized, DType real) {
  const Value zero = node.input(2);
  if (zero.dtype() != quantized) fail("its zero point is {}, not {}", zero.dtype(), quantized);
  return aligned(node, cast(zero, real), node.input(0), "zero point");
}

Value quantize(const Node& node) {
  const bool saturates = node.flag("saturate", true);
  const DType quantized =
      type_attribute(node, "output_dtype", node.has_input(2) ? node.input(2).dtype() : DType::U8);
  if (is_float(quantized) ? size_of(quantized) > 1 : !is_integer(quantized))
    fail("it must quantise to integers, or to floats of 8 or 4 bits, not {}", quantized);

  const DType of_scale = node.input(1).dtype();
  const DType precision = type_attribute(node, "precision",
                                         of_scale == DType::F8E8M0 ? DType::F32
                                         : is_integer(of_scale)    ? DType::F64
                                                                   : of_scale);
  if (!is_float(precision)) fail("it must divide in floats, not in {}", precision);
  const DType real = widened(precision);
  const auto rounded = [&](Value value) { return cast(cast(value, precision), real); };

  const Value x = rounded(node.input(0));
  Value steps = rounded(x / aligned(node, rounded(node.input(1)), x, "scale"));
  if (is_integer(quantized) && size_of(quantized) <= 2) {
    std::optional<Value> zero;
    if (node.has_input(2)) zero = zero_point(node, quantized, quantized);
    return round_to_steps(steps, zero, quantized);
  }
  if (is_integer(quantized)) steps = apply(Op::Round, {steps});
  if (node.has_input(2)) steps = steps + zero_point(node, quantized, real);
  if (is_float8(quantized) && saturates) return cast_saturating(node, steps, quantized);
  return cast(steps, quantized);  // To an integer, the cast saturates.
}

Value dequantize(const Node& node) {
  const DType quantized = node.input(0).dtype();
  const Value x =
      is_float(quantized) && size_of(quantized) == 1 ? node.input(0) : node.integer_input(0);
  const DType type = type_attribute(node, "output_dtype", node.float_input(1).dtype());
  if (!is_float(type) || size_of(type) == 1)
    fail("it must dequantise to floats of 16 bits or more, not {}", type);
  const DType real = widened(type);
  Value steps = cast(x, real);
  if (node.has_input(2)) steps = steps - zero_point(node, quantized, real);
  return cast(steps * aligned(node, cast(node.input(1), real), x, "scale"), type);
}

}  // namespace

Family quantization_operators() {
  return {
      {"BitCast", reinterpret},
      {"Cast", cast_to},
      {"CastLike", cast_like},
      {"DequantizeLinear", dequantize},
      {"QuantizeLinear", quantize},
      {"com.microsoft.DequantizeLinear", dequantize},
      {"com.microsoft.QuantizeLinear", quantize},
  };
}

}  // namespace ferrule::onnx
