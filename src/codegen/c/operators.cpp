#include "codegen/c/operators.hpp"

#include <cmath>

#include "codegen/c/source.hpp"

namespace ferrule::c_backend {
namespace {

std::string convert(DType dtype, const std::string& value) {
  return fmt::format("({})({})", type_name(dtype), value);
}

/// C leaves a float undefined that no integer of the type can hold.
std::string saturate(DType result, DType type, const std::string& x) {
  const int magnitude_bits = size_of(result) * 8 - (is_signed(result) ? 1 : 0);
  const Scalar lowest = Scalar::lowest(result);
  return fmt::format(
      "{0} >= {1} ? {2} : {0} > {3} ? ({4}){0} : {0} == {0} ? {5} : ({4})0", x,
      literal(Scalar::real(type, std::ldexp(1, magnitude_bits))), literal(Scalar::highest(result)),
      literal(Scalar::real(type, lowest.as_real())), type_name(result), literal(lowest));
}

std::string spell_cast(DType result, DType type, const std::string& x) {
  if (type == result) return x;
  if (type == DType::F16) return spell_cast(result, DType::F32, fmt::format("f32_of_half({})", x));
  // An integer that float32 must round is far past the largest float16 either way.
  if (result == DType::F16)
    return fmt::format(
        fmt::runtime(type == DType::F64 ? "half_of_f64({})" : "half_of_f32((f32){})"), x);
  if (result == DType::Bool) return x + " != 0";
  return is_float(type) && is_integer(result) ? saturate(result, type, x) : convert(result, x);
}

std::string spell_bitcast(DType result, DType type, const std::string& x) {
  const auto is_real = [](DType dtype) { return dtype == DType::F32 || dtype == DType::F64; };
  const std::string bits = is_real(type) ? fmt::format("bits_of_{}({})", type_name(type), x) : x;
  return is_real(result) ? fmt::format("{}_of_bits({})", type_name(result), bits)
                         : convert(result, bits);
}

std::string spell_float(Op op, DType type, std::span<const std::string> operands) {
  const auto call = [&](std::string_view name) {
    return fmt::format("{}({})", name, fmt::join(operands, ", "));
  };
  const auto infix = [&](std::string_view sign) {
    return fmt::format("{} {} {}", operands[0], sign, operands[1]);
  };
  switch (op) {
    case Op::Neg: return "-" + operands[0];
    case Op::Abs: return call("fabs");
    case Op::Sqrt: return call("sqrt");
    case Op::Floor: return call("floor");
    case Op::Ceil: return call("ceil");
    case Op::Round: return call("rint");
    case Op::Add: return infix("+");
    case Op::Sub: return infix("-");
    case Op::Mul: return infix("*");
    case Op::Div: return infix("/");
    case Op::Min:
    case Op::Max:
      return fmt::format("{0} {2} {1} || {0} != {0} ? {0} : {1}", operands[0], operands[1],
                         op == Op::Min ? '<' : '>');
    case Op::MulAdd: return call("fma");
    default: bug("{} on {} reached code generation", name_of(op), type);
  }
}

/// Arithmetic is unsigned and no narrower than an int, since only that wraps.
std::string spell_integer(Op op, DType type, std::span<const std::string> operands) {
  const std::string& a = operands.front();
  const std::string& b = operands.back();
  const std::string wide = size_of(type) == 8 ? "(u64)" : "(u32)";
  std::string negated = fmt::format("({})(0 - {}{})", type_name(type), wide, a);
  const std::string count = fmt::format("({} & {})", b, size_of(type) * 8 - 1);
  const auto wrapping = [&](char sign) {
    return fmt::format("{0}{1} {2} {0}{3}", wide, a, sign, operands[1]);
  };
  const std::string by_minus_one = is_signed(type) ? b + " == -1" : "false";
  switch (op) {
    case Op::Neg: return negated;
    case Op::Abs: return is_signed(type) ? fmt::format("{0} < 0 ? {1} : {0}", a, negated) : a;
    case Op::Not: return (type == DType::Bool ? "!" : "~") + a;
    case Op::Add: return wrapping('+');
    case Op::Sub: return wrapping('-');
    case Op::Mul: return wrapping('*');
    case Op::Div:
      return fmt::format("{1} == 0 ? 0 : {2} ? {3} : {0} / {1}", a, b, by_minus_one, negated);
    case Op::Rem: return fmt::format("{1} == 0 || {2} ? 0 : {0} % {1}", a, b, by_minus_one);
    case Op::Min: return fmt::format("{0} < {1} ? {0} : {1}", a, b);
    case Op::Max: return fmt::format("{0} < {1} ? {1} : {0}", a, b);
    case Op::And: return wrapping('&');
    case Op::Or: return wrapping('|');
    case Op::Xor: return wrapping('^');
    case Op::ShiftLeft: return fmt::format("{}{} << {}", wide, a, count);
    case Op::ShiftRight: return fmt::format("{} >> {}", a, count);
    case Op::MulAdd: return fmt::format("{} + {}{}", wrapping('*'), wide, b);
    default: bug("{} on {} reached code generation", name_of(op), type);
  }
}

}  // namespace

std::string spell(Op op, DType result, DType type, std::span<const std::string> operands) {
  switch (op) {
    case Op::Cast: return spell_cast(result, type, operands[0]);
    case Op::Bitcast: return spell_bitcast(result, type, operands[0]);
    case Op::Select: return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    case Op::Equal: return fmt::format("{} == {}", operands[0], operands[1]);
    case Op::Less: return fmt::format("{} < {}", operands[0], operands[1]);
    case Op::LessEqual: return fmt::format("{} <= {}", operands[0], operands[1]);
    default:
      return is_float(type) ? spell_float(op, type, operands)
                            : convert(result, spell_integer(op, type, operands));
  }
}

}  // namespace ferrule::c_backend
