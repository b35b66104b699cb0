#include "graph/quantized.hpp"

namespace ferrule {

Value centred(Value steps, const std::optional<Value>& zero) {
  if (!zero) return cast(steps, DType::I32);
  if (zero->dtype() != steps.dtype())
    fail("a zero point is {}, but its tensor is {}", zero->dtype(), steps.dtype());
  return cast(steps, DType::I32) - cast(*zero, DType::I32);
}

Value round_to_steps(Value x, const std::optional<Value>& zero, DType type) {
  const Value offset = zero ? *zero : zeros(x.graph(), type, {});
  return map({x, offset}, [type](std::span<const Expr> operands) {
    const Expr& real = operands[0];
    const Expr shift = cast(operands[1], DType::I32);
    const auto end = [&](Scalar step) {
      return cast(cast(step, DType::I32) - shift, real.dtype());
    };
    // Clamping first leaves a number that any target converts cheaply.
    const Expr low = end(Scalar::lowest(type));
    const Expr clamped =
        apply(Op::Min, {select(less(low, real), real, low), end(Scalar::highest(type))});
    return cast(cast(apply(Op::Round, {clamped}), DType::I32) + shift, type);
  });
}

Value unpack_bits(Value bytes, int axis, int bits, const Sym& count) {
  const int in_byte = 8 / bits;
  const Shape shape = with_extent(bytes.shape(), axis, count);
  const Sym index = Sym::axis(axis, count);
  const Value repeated = view(bytes, shape, with_extent(axes_of(shape), axis, index / in_byte));
  return map({repeated}, [&](std::span<const Expr> byte) {
    const Expr word = cast(byte[0], DType::I32);
    const Expr shift = cast(Expr::index(index % in_byte * bits), DType::I32);
    return apply(Op::And, {apply(Op::ShiftRight, {word, shift}), word.like((1 << bits) - 1)});
  });
}

}  // namespace ferrule
