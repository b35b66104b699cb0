// Scalar values and operators. `apply` is the definition of what each operator means: the reference
// evaluator and constant folding both call it, and generated code is tested against it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "support/array.hpp"
#include "support/dtype.hpp"

namespace ferrule {

class Scalar {
 public:
  Scalar() = default;
  /// Converts as Op::Cast does.
  static Scalar real(DType dtype, double value);
  static Scalar integer(DType dtype, int64_t value);
  /// The ends of a type's range, which are infinite if it has infinities.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  DType dtype() const { return dtype_; }
  double as_real() const;
  /// The value of an integer or a bool. A uint64 gives its bits.
  int64_t as_integer() const { return bits_; }

  /// Compares bits, so NaN equals itself and -0 differs from 0.
  bool operator==(const Scalar&) const = default;

 private:
  Scalar(DType dtype, int64_t bits) : dtype_(dtype), bits_(bits) {}

  DType dtype_ = DType::F32;
  int64_t bits_ = 0;  // An integer, extended to 64 bits; or the bits of a double.
};

/// Integer arithmetic wraps, and no operator traps. Operands have one type, except as noted.
enum class Op : uint8_t {
  // One operand.
  Neg,
  Abs,
  Not,  ///< Logical for bools, bitwise for integers; so are And, Or and Xor.
  Sqrt,
  Floor,
  Ceil,
  Round,  ///< Ties go to even.
  Exp,
  Log,
  Tanh,
  Erf,
  Sin,
  Cos,
  Logistic,  ///< 1 / (1 + exp(-x))
  Cast,      ///< Floats truncate and saturate to integers, with NaN as 0. Integers wrap.
  Bitcast,   ///< Between types of one size, other than bool.
  // Two operands.
  Add,
  Sub,
  Mul,
  Div,  ///< Integers round towards zero, and x / 0 is 0.
  Rem,  ///< Integers only. Takes the sign of the dividend, and x % 0 is 0.
  Pow,  ///< Floats only.
  Min,  ///< NaN if either operand is, as is Max. Either zero may come of 0 and -0.
  Max,
  And,
  Or,
  Xor,
  ShiftLeft,   ///< The count is taken modulo the width.
  ShiftRight,  ///< Arithmetic for signed types.
  Equal,       ///< Comparisons give bool, and false if an operand is NaN.
  Less,
  LessEqual,
  // Three operands.
  Select,  ///< A bool, the value where it is true, and the value where it is false.
  MulAdd,  ///< a * b + c, rounded once or twice.
};

int arity(Op op);
std::string_view name_of(Op op);
constexpr bool is_comparison(Op op) { return op >= Op::Equal && op <= Op::LessEqual; }
/// Whether the operator is defined on `type`, which is that of its last operand.
bool accepts(Op op, DType type);

Scalar apply(Op op, DType result, std::span<const Scalar> operands);

/// What a reduction with Add, Mul, Min or Max gives for no terms.
Scalar identity_of(Op op, DType dtype);

Scalar element(const Array& array, int64_t position);
void set_element(const Array& array, int64_t position, Scalar value);

std::string to_string(Scalar value);

}  // namespace ferrule
