// Elementwise arithmetic, comparison and logic.
#include <limits>

#include "graph/transcendental.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

using Fetch = Value (Node::*)(int) const;

/// Operand 1. Before opset 7, an attribute may line it up with an axis of operand 0.
Value second_operand(const Node& node, Fetch fetch = &Node::input) {
  const Value x = (node.*fetch)(1);
  if (node.opset() >= 7) return x;
  node.ignore({"broadcast"});
  if (!node.has("axis")) return x;
  const int rank = node.input(0).rank();
  Shape shape = x.shape();
  shape.resize(std::max(x.rank(), rank - resolve_axis(node.integer("axis"), rank)), 1);
  return reshape(x, shape);
}

/// An operator that is one of the IR's. `fetch` checks the operands' type.
auto primitive(Op op, Fetch fetch = &Node::input) {
  return [=](const Node& node) {
    if (arity(op) == 1) return apply(op, {(node.*fetch)(0)});
    return apply(op, (node.*fetch)(0), second_operand(node, fetch));
  };
}

auto formula(Expr (*function)(const Expr&)) {
  return [=](const Node& node) {
    return map({node.float_input(0)}, [=](std::span<const Expr> x) { return function(x[0]); });
  };
}

auto mirrored(Op op) {
  return [op](const Node& node) { return apply(op, second_operand(node), node.input(0)); };
}

auto variadic(Op op) {
  return [op](const Node& node) {
    const std::vector<Value> operands = node.inputs();
    Value result = operands.front();
    for (size_t i = 1; i < operands.size(); ++i) result = apply(op, result, operands[i]);
    return result;
  };
}

Value average(const Node& node) {
  node.float_input(0);
  return variadic(Op::Add)(node) / static_cast<double>(node.inputs().size());
}

Value reciprocal(const Node& node) { return 1 / node.float_input(0); }

Value error_function(const Node& node) {
  const Value x = node.input(0);
  return is_integer(x.dtype()) ? cast(erf(cast(x, DType::F64)), x.dtype()) : erf(x);
}

Value sign(const Node& node) {
  const Value x = node.input(0);
  return where(less(0, x), 1, where(less(x, 0), -1, x));
}

Value truncated_remainder(Value x, Value y) {
  if (!is_float(x.dtype()) || y.dtype() != x.dtype()) return apply(Op::Rem, x, y);
  return map({x, y},
             [](std::span<const Expr> pair) { return transcendental::fmod(pair[0], pair[1]); });
}

Value modulo(const Node& node) {
  const Value divisor = node.input(1);
  const Value rest = truncated_remainder(node.input(0), divisor);
  if (node.flag("fmod") || is_unsigned(rest.dtype())) return rest;
  const Value opposed = where(less(divisor, 0), less(0, rest), less(rest, 0));
  return where(opposed, rest + divisor, rest);
}

/// By repeated squaring, since a detour through floats would round.
Value integer_power(Value base, Value exponent) {
  // Past 63, and below 0, only the bases -1, 0 and 1 have powers that fit, and parity decides
  // those.
  constexpr int kExponentBits = 6;
  const Value odd = apply(Op::And, exponent, 1);
  const Value usual = equal(exponent, clamp(exponent, 0, 63));
  const Value bits = where(usual, exponent, odd + 62);
  Value result = scalar_like(base, 1);
  Value square = base;
  for (int bit = 0; bit < kExponentBits; ++bit) {
    result = where(equal(apply(Op::And, bits, 1 << bit), 0), result, result * square);
    square = square * square;
  }
  return where(apply(Op::And, less(exponent, 0), less(1, abs(base))), 0, result);
}

Value power(const Node& node) {
  const Value base = node.input(0);
  const Value exponent = second_operand(node);
  if (is_float(base.dtype())) return pow(base, cast(exponent, base.dtype()));
  const Value exact = integer_power(node.integer_input(0), cast(exponent, DType::I64));
  if (!is_float(exponent.dtype())) return exact;
  const Value rounded = cast(pow(cast(base, DType::F64), cast(exponent, DType::F64)), base.dtype());
  return where(equal(exponent, apply(Op::Floor, {exponent})), exact, rounded);
}

Value bit_shift(const Node& node) {
  if (!node.has("direction")) reject("the attribute 'direction' is missing");
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const Value x = node.integer_input(0);
  const Value count = node.integer_input(1);
  // A count that is out of range shifts every bit out.
  const Value in_range = equal(count, clamp(count, 0, size_of(x.dtype()) * 8 - 1));
  const Value emptied = left ? scalar_like(x, 0) : where(less(x, 0), scalar_like(x, -1), 0);
  return where(in_range, apply(left ? Op::ShiftLeft : Op::ShiftRight, x, count), emptied);
}

Value is_nan(const Node& node) {
  const Value x = node.float_input(0);
  return apply(Op::Not, {equal(x, x)});
}

Value is_infinite(const Node& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Value x = node.float_input(0);
  return apply(Op::Or, apply(Op::And, equal(x, kInfinity), node.flag("detect_positive", true)),
               apply(Op::And, equal(x, -kInfinity), node.flag("detect_negative", true)));
}

Value choose(const Node& node) { return where(node.bool_input(0), node.input(1), node.input(2)); }

}  // namespace

Family arithmetic_operators() {
  return {
      {"Abs", primitive(Op::Abs)},
      {"Acos", formula(transcendental::acos)},
      {"Acosh", formula(transcendental::acosh)},
      {"Add", primitive(Op::Add)},
      {"And", primitive(Op::And, &Node::bool_input)},
      {"Asin", formula(transcendental::asin)},
      {"Asinh", formula(transcendental::asinh)},
      {"Atan", formula(transcendental::atan)},
      {"Atanh", formula(transcendental::atanh)},
      {"BitShift", bit_shift},
      {"BitwiseAnd", primitive(Op::And, &Node::integer_input)},
      {"BitwiseNot", primitive(Op::Not, &Node::integer_input)},
      {"BitwiseOr", primitive(Op::Or, &Node::integer_input)},
      {"BitwiseXor", primitive(Op::Xor, &Node::integer_input)},
      {"Ceil", primitive(Op::Ceil)},
      {"Cos", primitive(Op::Cos)},
      {"Cosh", formula(transcendental::cosh)},
      {"Div", primitive(Op::Div)},
      {"Equal", primitive(Op::Equal)},
      {"Erf", error_function},
      {"Exp", primitive(Op::Exp)},
      {"Floor", primitive(Op::Floor)},
      {"Greater", mirrored(Op::Less)},
      {"GreaterOrEqual", mirrored(Op::LessEqual)},
      {"IsInf", is_infinite},
      {"IsNaN", is_nan},
      {"Less", primitive(Op::Less)},
      {"LessOrEqual", primitive(Op::LessEqual)},
      {"Log", primitive(Op::Log)},
      {"Max", variadic(Op::Max)},
      {"Mean", average},
      {"Min", variadic(Op::Min)},
      {"Mod", modulo},
      {"Mul", primitive(Op::Mul)},
      {"Neg", primitive(Op::Neg)},
      {"Not", primitive(Op::Not, &Node::bool_input)},
      {"Or", primitive(Op::Or, &Node::bool_input)},
      {"Pow", power},
      {"Reciprocal", reciprocal},
      {"Round", primitive(Op::Round)},
      {"Sign", sign},
      {"Sin", primitive(Op::Sin)},
      {"Sinh", formula(transcendental::sinh)},
      {"Sqrt", primitive(Op::Sqrt)},
      {"Sub", primitive(Op::Sub)},
      {"Sum", variadic(Op::Add)},
      {"Tan", formula(transcendental::tan)},
      {"Tanh", primitive(Op::Tanh)},
      {"Where", choose},
      {"Xor", primitive(Op::Xor, &Node::bool_input)},
  };
}

}  // namespace ferrule::onnx
