// Exp, Log, Tanh, Erf, Logistic, Pow, Sin and Cos as polynomials, so that kernels inline and
// vectorise them and need no maths library.
//
// They have C's special cases, and keep these bounds on the error in either float type, whether or
// not MulAdd is fused:
//
//   Exp, Log   1.5 ULP        Tanh, Erf   3 ULP
//   Pow        3 ULP          Logistic    4 ULP
//   Sin, Cos   3 ULP, however large the argument
//
// Denormal arguments and results are as accurate as others, with one exception: float32 Logistic is
// zero below -87.68, where it would be under 2^-126.5.
#pragma once

#include "graph/expr.hpp"

namespace ferrule {

/// Rewrites those operators into arithmetic, comparisons, selects and bit operations. It does the
/// same for the casts of conversions.hpp.
Expr expand_elementary_functions(const Expr& root);

}  // namespace ferrule
