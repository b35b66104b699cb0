// Elementwise arithmetic, comparisons and logic.
#include <algorithm>
#include <cmath>

#include "import/tflite/fixed_functions.hpp"
#include "import/tflite/operators.hpp"

namespace ferrule::tflite {
namespace {

Value refined_input(const Node& node, int position, int bits, double factor) {
  return rescale(node.centered_input(position) * (1 << bits), factor);
}

/// Both quantised inputs in steps of one `scale`, which is finer than theirs by `bits` less one.
struct Aligned {
  Aligned(const Node& node, int bits) {
    const double first = node.input_encoding(0).scale;
    const double second = node.input_encoding(1).scale;
    const double common = 2 * std::max(first, second);
    a = refined_input(node, 0, bits, first / common);
    b = refined_input(node, 1, bits, second / common);
    scale = std::ldexp(common, -bits);
  }

  Value a;
  Value b;
  double scale;
};

template <class Options>
auto additive(Op op) {
  return [op](const Node& node) {
    const int8_t activation = node.options<Options>().fused_activation_function();
    if (!node.is_quantized())
      return activate(apply(op, node.number_input(0), node.number_input(1)), activation);
    const Aligned terms(node, 20);
    const Encoding output = node.output_encoding();
    return encode(rescale(apply(op, terms.a, terms.b), terms.scale / output.scale), output,
                  bounds_of(activation));
  };
}

Value multiply(const Node& node) {
  const int8_t activation = node.options<schema::MulOptions>().fused_activation_function();
  if (!node.is_quantized())
    return activate(node.number_input(0) * node.number_input(1), activation);
  const Encoding output = node.output_encoding();
  const float factor = node.input_encoding(0).scale * node.input_encoding(1).scale / output.scale;
  return encode(rescale(node.centered_input(0) * node.centered_input(1), factor), output,
                bounds_of(activation));
}

Value divide(const Node& node) {
  return activate(node.number_input(0) / node.number_input(1),
                  node.options<schema::DivOptions>().fused_activation_function());
}

Value squared_difference(const Node& node) {
  if (!node.is_quantized()) {
    const Value difference = node.number_input(0) - node.number_input(1);
    return difference * difference;
  }
  const Aligned terms(node, 7);
  const Value difference = terms.a - terms.b;
  const Encoding output = node.output_encoding();
  return encode(rescale(difference * difference, terms.scale * terms.scale / output.scale), output);
}

/// Whether a remainder of rounding towards zero has another sign than its divisor.
Value has_wrong_sign(Value remainder, Value divisor) {
  return where(less(divisor, 0), less(0, remainder), less(remainder, 0));
}

Value floor_divide(const Node& node) {
  const Value a = node.number_input(0);
  const Value b = node.number_input(1);
  if (is_float(a.dtype())) return apply(Op::Floor, {a / b});
  return a / b - cast(has_wrong_sign(apply(Op::Rem, a, b), b), a.dtype());
}

Value floor_modulo(const Node& node) {
  const Value b = node.index_input(1);
  const Value remainder = apply(Op::Rem, node.index_input(0), b);
  return where(has_wrong_sign(remainder, b), remainder + b, remainder);
}

Value add_all(const Node& node) {
  Value sum = node.number_input(0);
  for (int i = 1; i < node.input_count(); ++i) sum = sum + node.number_input(i);
  return sum;
}

Value any_number(const Node& node, int position) {
  return node.input(position,
                    {DType::F32, DType::I8, DType::U8, DType::I16, DType::I32, DType::I64});
}

/// Quantised operands share their scale, so their elements are compared as they are.
auto extreme(Op op) {
  return [op](const Node& node) { return apply(op, any_number(node, 0), any_number(node, 1)); };
}

Value magnitude(const Node& node) {
  if (!node.is_quantized()) return abs(node.number_input(0));
  const Encoding output = node.output_encoding();
  return encode(rescale(abs(node.centered_input(0)), node.input_encoding().scale / output.scale),
                output);
}

Value inverse_root(const Node& node) {
  if (!node.is_quantized()) return 1 / sqrt(node.float_input(0));
  constexpr int kFractionBits = 20;
  const Encoding input = node.input_encoding();
  const Encoding output = node.output_encoding();
  const Multiplier multiplier =
      to_multiplier(std::ldexp(1. / (std::sqrt(input.scale) * output.scale), -kFractionBits));
  const Value steps = tabulate(node.input(0), [&](int32_t element) {
    if (element <= input.zero_point) return int32(INT32_MAX);
    const Scaled root = fixed_inverse_root(int32(element - input.zero_point));
    return rescale(rescale(int32(1), root.significand, root.exponent + int32(kFractionBits)),
                   multiplier);
  });
  return encode(steps, output);
}

Value sign(const Node& node) {
  const Value x = node.number_input(0);
  return cast(less(0, x), x.dtype()) - cast(less(x, 0), x.dtype());
}

Value square(const Node& node) { return node.float_input(0) * node.float_input(0); }
Value power(const Node& node) { return pow(node.float_input(0), node.float_input(1)); }
Value negate(const Node& node) { return -node.number_input(0); }

auto of_floats(Op op) {
  return [op](const Node& node) { return apply(op, {node.float_input(0)}); };
}

Value comparand(const Node& node, int position) {
  if (!node.is_quantized(position) || node.input_tensor(position).quantization.scales.empty())
    return node.input(position).dtype() == DType::Bool ? node.input(position)
                                                       : any_number(node, position);
  return refined_input(node, position, 8, node.input_encoding(position).scale);
}

/// With `left` as 1, the operands change places.
auto comparison(Op op, int left = 0) {
  return
      [=](const Node& node) { return apply(op, comparand(node, left), comparand(node, 1 - left)); };
}

Value not_equal(const Node& node) { return apply(Op::Not, {comparison(Op::Equal)(node)}); }

auto logical(Op op) {
  return [op](const Node& node) {
    std::vector<Value> operands;
    operands.reserve(arity(op));
    for (int i = 0; i < arity(op); ++i) operands.push_back(node.input(i, {DType::Bool}));
    return apply(op, operands);
  };
}

Value select_broadcast(const Node& node) {
  return where(node.input(0, {DType::Bool}), node.input(1), node.input(2));
}

/// A vector of conditions chooses along the first axis.
Value select_rows(const Node& node) {
  const Value condition = node.input(0, {DType::Bool});
  const Value x = node.input(1);
  if (condition.rank() != 1 || x.rank() <= 1) return select_broadcast(node);
  return where(along_axis(condition, 0, x.rank()), x, node.input(2));
}

}  // namespace

Family arithmetic_operators() {
  return {
      {"ABS", magnitude},
      {"ADD", additive<schema::AddOptions>(Op::Add)},
      {"ADD_N", add_all},
      {"CEIL", of_floats(Op::Ceil)},
      {"COS", of_floats(Op::Cos)},
      {"DIV", divide},
      {"EQUAL", comparison(Op::Equal)},
      {"FLOOR", of_floats(Op::Floor)},
      {"FLOOR_DIV", floor_divide},
      {"FLOOR_MOD", floor_modulo},
      {"GREATER", comparison(Op::Less, 1)},
      {"GREATER_EQUAL", comparison(Op::LessEqual, 1)},
      {"LESS", comparison(Op::Less)},
      {"LESS_EQUAL", comparison(Op::LessEqual)},
      {"LOGICAL_AND", logical(Op::And)},
      {"LOGICAL_NOT", logical(Op::Not)},
      {"LOGICAL_OR", logical(Op::Or)},
      {"MAXIMUM", extreme(Op::Max)},
      {"MINIMUM", extreme(Op::Min)},
      {"MUL", multiply},
      {"NEG", negate},
      {"NOT_EQUAL", not_equal},
      {"POW", power},
      {"ROUND", of_floats(Op::Round)},
      {"RSQRT", inverse_root},
      {"SELECT", select_rows},
      {"SELECT_V2", select_broadcast},
      {"SIGN", sign},
      {"SIN", of_floats(Op::Sin)},
      {"SQRT", of_floats(Op::Sqrt)},
      {"SQUARE", square},
      {"SQUARED_DIFFERENCE", squared_difference},
      {"SUB", additive<schema::SubOptions>(Op::Sub)},
  };
}

}  // namespace ferrule::tflite
