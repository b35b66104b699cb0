// Functions of floats that are formulas in the IR's own operators, and so need nothing of a target.
//
// They have C's special cases, and keep these bounds on the error in either float type:
//
//   atan, asin, acos, cosh   4 ULP
//   sinh, asinh, acosh       4 ULP
//   atanh                    4 ULP
//   tan                      6 ULP, however large the argument
//   fmod                     exact
#pragma once

#include "graph/expr.hpp"

namespace ferrule::transcendental {

Expr tan(const Expr& x);
Expr asin(const Expr& x);
Expr acos(const Expr& x);
Expr atan(const Expr& x);
Expr sinh(const Expr& x);
Expr cosh(const Expr& x);
Expr asinh(const Expr& x);
Expr acosh(const Expr& x);
Expr atanh(const Expr& x);
/// The remainder of `x / y` rounded towards zero.
Expr fmod(const Expr& x, const Expr& y);

}  // namespace ferrule::transcendental
