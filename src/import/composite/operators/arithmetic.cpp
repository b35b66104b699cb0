// Elementwise ops. Each is one map, inside which its operands are converted.
#include <cmath>
#include <limits>
#include <numeric>

#include "import/composite/operators.hpp"

namespace ferrule::composite {
namespace {

using Elements = std::span<const Expr>;
using Body = std::function<Expr(Elements)>;

/// Up to this power, repeated multiplication is as accurate as the polynomial, and much faster.
constexpr double kMaxMultipliedPower = 16;

Value map_in(DType type, const Operation& op, const Body& body) {
  return map(op.aligned_operands(), [&](Elements held) {
    std::vector<Expr> elements;
    for (const Expr& x : held) elements.push_back(cast(x, type));
    return body(elements);
  });
}

/// Floats serve as they are. Integers become float64, so that truncating the result is right.
DType real_type(const Operation& op) {
  return is_float(op.arithmetic_type()) ? op.arithmetic_type() : DType::F64;
}

Definition arithmetic(Body body) {
  return [=](const Operation& op) { return map_in(op.arithmetic_type(), op, body); };
}

Definition real_function(Body body) {
  return [=](const Operation& op) { return map_in(real_type(op), op, body); };
}

/// It sees a float16 as it would be stored, so that a test for overflow finds one.
Definition comparison(Body body) {
  return [=](const Operation& op) {
    std::vector<Value> rounded;
    rounded.reserve(op.size());
    for (size_t i = 0; i < op.size(); ++i) rounded.push_back(op.rounded(i));
    return map_in(op.operands_type(), op.on(rounded), body);
  };
}

Definition logic(Body body) {
  return [=](const Operation& op) { return map_in(DType::Bool, op, body); };
}

Body primitive(Op op) {
  return [op](Elements x) { return apply(op, std::vector<Expr>(x.begin(), x.end())); };
}

Body reversed(Op op) {
  return [op](Elements x) { return apply(op, std::vector<Expr>(x.rbegin(), x.rend())); };
}

Expr negation(const Expr& x) { return apply(Op::Not, {x}); }
Expr square_root(const Expr& x) { return apply(Op::Sqrt, {x}); }
Expr sum(Elements x) { return std::accumulate(x.begin() + 1, x.end(), x[0]); }

Expr is_infinite(Elements x) {
  if (!is_float(x[0].dtype())) return Scalar::integer(DType::Bool, 0);
  return equal(apply(Op::Abs, {x[0]}), x[0].like(std::numeric_limits<double>::infinity()));
}

Expr whole_power(const Expr& base, int exponent) {
  if (exponent < 0) return base.like(1) / whole_power(base, -exponent);
  if (exponent == 0) return base.like(1);
  const Expr half = whole_power(base, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * base;
}

Parts power(const Operation& op) {
  const DType type = op.arithmetic_type();
  return map_in(type, op, [&](Elements x) {
    const Expr base = cast(x[0], real_type(op));
    if (const auto* literal = x[1].as<Scalar>()) {
      const double exponent = literal->as_real();
      if (exponent == 0.5) return square_root(base);
      if (exponent == -0.5) return base.like(1) / square_root(base);
      if (exponent == std::trunc(exponent) && std::abs(exponent) <= kMaxMultipliedPower)
        return whole_power(x[0], static_cast<int>(exponent));
    }
    const Expr result = apply(Op::Pow, {base, cast(x[1], base.dtype())});
    return is_float(type) ? result : apply(Op::Round, {result});
  });
}

Parts choose(const Operation& op) {
  return map(op.aligned_operands(), [type = op.operands_type(1)](Elements x) {
    return select(cast(x[0], DType::Bool), cast(x[1], type), cast(x[2], type));
  });
}

/// It rounds to float16. A bool has nothing to lose, and stays as it is.
Parts cast_to_result(const Operation& op) {
  const Value x = op.operand(0);
  return x.dtype() == DType::Bool ? x : convert(x, op.result().type.dtype);
}

Parts zeros_like(const Operation& op) {
  return zeros(op.graph(), widened(op.result().type.dtype), op.result_shape());
}

Value real_product(const Operation& op) {
  return map_in(op.arithmetic_type(), op, primitive(Op::Mul));
}

/// The product of `a` and `b`, which stand where the op's two operands do.
Parts product_of(const Operation& op, const Parts& a, const Parts& b) {
  const auto times = [&](Value x, Value y) { return real_product(op.on({x, y})); };
  if (!b.imaginary) return a.each([&](Value x) { return times(x, b.real); });
  if (!a.imaginary) return b.each([&](Value y) { return times(a.real, y); });
  return {times(a.real, b.real) - times(*a.imaginary, *b.imaginary),
          times(a.real, *b.imaginary) + times(*a.imaginary, b.real)};
}

Parts multiply(const Operation& op) { return product_of(op, op.parts(0), op.parts(1)); }

/// In float64, where the squares of float32 neither overflow nor vanish.
Value squared_modulus(const Parts& z) {
  const Parts wide = z.each([](Value x) { return cast(x, DType::F64); });
  return wide.real * wide.real + *wide.imaginary * *wide.imaginary;
}

Parts divide(const Operation& op) {
  const Parts& b = op.parts(1);
  if (!b.imaginary) return by_parts(arithmetic(primitive(Op::Div)))(op);
  const Value scale = squared_modulus(b);
  const Parts inverse(cast(b.real, DType::F64) / scale, -cast(*b.imaginary, DType::F64) / scale);
  return product_of(op, op.parts(0), inverse);
}

Parts absolute(const Operation& op) {
  if (op.has_complex()) return sqrt(squared_modulus(op.parts(0)));
  return map_in(op.arithmetic_type(), op, primitive(Op::Abs));
}

Parts make_complex(const Operation& op) {
  const std::vector<Value> x = op.aligned_operands();
  const Shape shape = broadcast_shapes(op.graph(), x[0].shape(), x[1].shape());
  return {broadcast_to(x[0], shape), broadcast_to(x[1], shape)};
}

}  // namespace

Family arithmetic_operators() {
  const Definition add = by_parts(arithmetic(sum), 0, kMaxTensors);
  return {
      {"Abs", 1, 1, absolute},
      {"Add", 2, kMaxTensors, add},
      {"AddN", 1, kMaxTensors, add},
      {"CImag", 1, 1, [](const Operation& op) { return op.parts(0).imaginary_or_zero(); }},
      {"CReal", 1, 1, [](const Operation& op) { return op.parts(0).real; }},
      {"Cast", 1, 2, by_parts(cast_to_result)},
      {"Complex", 2, 2, make_complex},
      {"Div", 2, 2, divide},
      {"Equal", 2, 2, comparison(primitive(Op::Equal))},
      {"Exp", 1, 1, real_function(primitive(Op::Exp))},
      {"Greater", 2, 2, comparison(reversed(Op::Less))},
      {"GreaterEqual", 2, 2, comparison(reversed(Op::LessEqual))},
      {"IsInf", 1, 1, comparison(is_infinite)},
      {"IsNan", 1, 1, comparison([](Elements x) { return negation(equal(x[0], x[0])); })},
      {"Less", 2, 2, comparison(primitive(Op::Less))},
      {"LessEqual", 2, 2, comparison(primitive(Op::LessEqual))},
      {"Log", 1, 1, real_function(primitive(Op::Log))},
      {"LogicalAnd", 2, 2, logic(primitive(Op::And))},
      {"LogicalNot", 1, 1, logic(primitive(Op::Not))},
      {"LogicalOr", 2, 2, logic(primitive(Op::Or))},
      {"Maximum", 2, 2, arithmetic(primitive(Op::Max))},
      {"Minimum", 2, 2, arithmetic(primitive(Op::Min))},
      {"Mul", 2, 2, multiply},
      {"Neg", 1, 1, by_parts(arithmetic(primitive(Op::Neg)))},
      {"NotEqual", 2, 2, comparison([](Elements x) { return negation(equal(x[0], x[1])); })},
      {"Pow", 2, 2, power},
      {"RealDiv", 2, 2, divide},
      {"Reciprocal", 1, 1, arithmetic([](Elements x) { return x[0].like(1) / x[0]; })},
      {"Rsqrt", 1, 1, real_function([](Elements x) { return x[0].like(1) / square_root(x[0]); })},
      {"Select", 3, 3, by_parts(choose, 1, 2)},
      {"Sqrt", 1, 1, real_function(primitive(Op::Sqrt))},
      {"Sub", 2, 2, by_parts(arithmetic(primitive(Op::Sub)), 0, 2)},
      {"Tanh", 1, 1, real_function(primitive(Op::Tanh))},
      {"TensorAdd", 2, kMaxTensors, add},
      {"ZerosLike", 1, 1, zeros_like},
  };
}

}  // namespace ferrule::composite
