#include "codegen/llvm/operators.hpp"

#include <cmath>

#include "codegen/llvm/half.hpp"

namespace ferrule::llvm_backend {
namespace {

/// x86 has no saturating conversion, and LLVM 19 would take a vector's lanes one at a time.
ValueRef saturate_by_clamping(const Writer& out, const Operand& x, const loops::Temp& result) {
  const auto real = [&](double value) {
    return out.module().literal(Scalar::real(x.dtype, value), result.lanes);
  };
  const auto holds = [&](LLVMRealPredicate predicate, ValueRef a, ValueRef b) {
    return LLVMBuildFCmp(out, predicate, a, b, "");
  };
  // float32 lacks the greatest int32, so there the clamp stops short.
  const double highest = Scalar::highest(result.dtype).as_real();
  const bool stops_short = Scalar::real(x.dtype, highest).as_real() != highest;
  ValueRef low = real(Scalar::lowest(result.dtype).as_real());
  ValueRef high = real(stops_short ? std::nextafter(static_cast<float>(highest), 0.F) : highest);
  ValueRef number = out.select(holds(LLVMRealORD, x.value, x.value), x.value, real(0));
  ValueRef clamped = out.select(holds(LLVMRealOGT, number, low), number, low);
  clamped = out.select(holds(LLVMRealOLT, clamped, high), clamped, high);
  ValueRef words = LLVMBuildFPToSI(out, clamped, out.module().type(DType::I32, result.lanes), "");
  if (!stops_short)
    return LLVMBuildTrunc(out, words, out.module().type(result.dtype, result.lanes), "");
  return out.select(holds(LLVMRealOGT, number, high),
                    out.module().literal(Scalar::highest(DType::I32), result.lanes), words);
}

ValueRef emit_cast(const Writer& out, const Operand& x, const loops::Temp& result) {
  if (x.dtype == DType::F16)
    return emit_cast(out, {widen_half(out, x.value, result.lanes), DType::F32}, result);
  if (result.dtype == DType::F16) {
    // An integer that float32 must round is far past the largest float16 either way.
    const DType real = x.dtype == DType::F64 ? DType::F64 : DType::F32;
    return narrow_to_half(out, emit_cast(out, x, {0, real, result.lanes}), real, result.lanes);
  }
  TypeRef type = out.module().type(result.dtype, result.lanes);
  ValueRef zero = LLVMConstNull(LLVMTypeOf(x.value));
  if (result.dtype == DType::Bool) {
    return is_float(x.dtype) ? LLVMBuildFCmp(out, LLVMRealUNE, x.value, zero, "")
                             : out.compare(LLVMIntNE, x.value, zero);
  }
  if (is_float(x.dtype)) {
    if (is_float(result.dtype)) return LLVMBuildFPCast(out, x.value, type, "");
    if (out.module().target().architecture == Architecture::X86_64 && result.lanes > 1 &&
        (size_of(result.dtype) < 4 || result.dtype == DType::I32))
      return saturate_by_clamping(out, x, result);
    return out.intrinsic(is_signed(result.dtype) ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                         {type, LLVMTypeOf(x.value)}, {x.value});
  }
  if (is_float(result.dtype))
    return (is_signed(x.dtype) ? LLVMBuildSIToFP : LLVMBuildUIToFP)(out, x.value, type, "");
  return LLVMBuildIntCast2(out, x.value, type, is_signed(x.dtype) ? 1 : 0, "");
}

ValueRef emit_float_extreme(const Writer& out, Op op, Operand a, Operand b) {
  if (out.module().target().architecture == Architecture::AArch64) {
    return out.intrinsic(op == Op::Min ? "llvm.minimum" : "llvm.maximum", {LLVMTypeOf(a.value)},
                         {a.value, b.value});
  }
  // x86 has one instruction for this select, which gives b if either is NaN.
  if (b.never_nan) std::swap(a, b);
  ValueRef extreme = out.select(
      LLVMBuildFCmp(out, op == Op::Min ? LLVMRealOLT : LLVMRealOGT, a.value, b.value, ""), a.value,
      b.value);
  return a.never_nan
             ? extreme
             : out.select(LLVMBuildFCmp(out, LLVMRealUNO, a.value, a.value, ""), a.value, extreme);
}

ValueRef emit_float(const Writer& out, Op op, std::span<const Operand> operands) {
  ValueRef a = operands.front().value;
  ValueRef b = operands.back().value;
  const auto unary = [&](std::string_view name) {
    return out.intrinsic(name, {LLVMTypeOf(a)}, {a});
  };
  switch (op) {
    case Op::Neg: return LLVMBuildFNeg(out, a, "");
    case Op::Abs: return unary("llvm.fabs");
    case Op::Sqrt: return unary("llvm.sqrt");
    case Op::Floor: return unary("llvm.floor");
    case Op::Ceil: return unary("llvm.ceil");
    case Op::Round:
      // There it is a library call, and newlib has no roundeven.
      return unary(out.module().target().architecture == Architecture::CortexM ? "llvm.rint"
                                                                               : "llvm.roundeven");
    case Op::Add: return LLVMBuildFAdd(out, a, b, "");
    case Op::Sub: return LLVMBuildFSub(out, a, b, "");
    case Op::Mul: return LLVMBuildFMul(out, a, b, "");
    case Op::Div:
      // LLVM 19 takes a lane in which both operands are the constant 0 to give 0, not NaN, and then
      // drops the mask on it. The fence hides the dividend's lanes, and costs no instruction.
      return LLVMBuildFDiv(out, unary("llvm.arithmetic.fence"), b, "");
    case Op::Min:
    case Op::Max: return emit_float_extreme(out, op, operands[0], operands[1]);
    case Op::Equal: return LLVMBuildFCmp(out, LLVMRealOEQ, a, b, "");
    case Op::Less: return LLVMBuildFCmp(out, LLVMRealOLT, a, b, "");
    case Op::LessEqual: return LLVMBuildFCmp(out, LLVMRealOLE, a, b, "");
    case Op::MulAdd:
      return out.intrinsic("llvm.fmuladd", {LLVMTypeOf(a)}, {a, operands[1].value, b});
    default: bug("{} on floats reached code generation", name_of(op));
  }
}

/// The hardware traps on a zero divisor, and on the lowest value over -1. Both divide by 1 instead.
ValueRef emit_division(const Writer& out, Op op, const loops::Temp& result, ValueRef a,
                       ValueRef b) {
  const auto number = [&](int64_t value) {
    return out.module().literal(Scalar::integer(result.dtype, value), result.lanes);
  };
  ValueRef by_zero = out.compare(LLVMIntEQ, b, number(0));
  ValueRef divisor = out.select(by_zero, number(1), b);
  if (!is_signed(result.dtype)) {
    return op == Op::Rem ? LLVMBuildURem(out, a, divisor, "")
                         : out.select(by_zero, number(0), LLVMBuildUDiv(out, a, divisor, ""));
  }
  ValueRef by_minus_one = out.compare(LLVMIntEQ, b, number(-1));
  divisor = out.select(by_minus_one, number(1), divisor);
  if (op == Op::Rem) return LLVMBuildSRem(out, a, divisor, "");
  return out.select(
      by_zero, number(0),
      out.select(by_minus_one, LLVMBuildNeg(out, a, ""), LLVMBuildSDiv(out, a, divisor, "")));
}

ValueRef emit_integer(const Writer& out, Op op, const loops::Temp& result,
                      std::span<const Operand> operands) {
  ValueRef a = operands.front().value;
  ValueRef b = operands.back().value;
  const DType dtype = operands.front().dtype;
  const bool has_sign = is_signed(dtype);
  const auto count = [&] {
    return LLVMBuildAnd(
        out, b, out.module().literal(Scalar::integer(dtype, size_of(dtype) * 8 - 1), result.lanes),
        "");
  };
  const auto is_less = [&](ValueRef x, ValueRef y) {
    return out.compare(has_sign ? LLVMIntSLT : LLVMIntULT, x, y);
  };
  switch (op) {
    case Op::Neg: return LLVMBuildNeg(out, a, "");
    case Op::Abs:
      return out.select(is_less(a, LLVMConstNull(LLVMTypeOf(a))), LLVMBuildNeg(out, a, ""), a);
    case Op::Not: return LLVMBuildNot(out, a, "");
    case Op::Add: return LLVMBuildAdd(out, a, b, "");
    case Op::Sub: return LLVMBuildSub(out, a, b, "");
    case Op::Mul: return LLVMBuildMul(out, a, b, "");
    case Op::Div:
    case Op::Rem: return emit_division(out, op, result, a, b);
    case Op::Min: return out.select(is_less(a, b), a, b);
    case Op::Max: return out.select(is_less(a, b), b, a);
    case Op::And: return LLVMBuildAnd(out, a, b, "");
    case Op::Or: return LLVMBuildOr(out, a, b, "");
    case Op::Xor: return LLVMBuildXor(out, a, b, "");
    case Op::ShiftLeft: return LLVMBuildShl(out, a, count(), "");
    case Op::ShiftRight: return (has_sign ? LLVMBuildAShr : LLVMBuildLShr)(out, a, count(), "");
    case Op::Equal: return out.compare(LLVMIntEQ, a, b);
    case Op::Less: return is_less(a, b);
    case Op::LessEqual: return out.compare(has_sign ? LLVMIntSLE : LLVMIntULE, a, b);
    case Op::MulAdd: return LLVMBuildAdd(out, LLVMBuildMul(out, a, operands[1].value, ""), b, "");
    default: bug("{} on integers reached code generation", name_of(op));
  }
}

}  // namespace

ValueRef emit_operator(const Writer& writer, Op op, const loops::Temp& result,
                       std::span<const Operand> operands) {
  if (op == Op::Cast) return emit_cast(writer, operands[0], result);
  if (op == Op::Bitcast)
    return LLVMBuildBitCast(writer, operands[0].value,
                            writer.module().type(result.dtype, result.lanes), "");
  if (op == Op::Select)
    return writer.select(operands[0].value, operands[1].value, operands[2].value);
  return is_float(operands[0].dtype) ? emit_float(writer, op, operands)
                                     : emit_integer(writer, op, result, operands);
}

}  // namespace ferrule::llvm_backend
