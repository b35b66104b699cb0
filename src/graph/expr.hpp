// Scalar expressions: what one element of a tensor is.
//
// A `map` node holds an expression over literals, indices and operands. Lowering joins the
// expressions of a fused group into one, and only then do the other kinds appear.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "graph/scalar.hpp"
#include "support/shape.hpp"

namespace ferrule {

namespace expr {

/// A symbolic integer, as an int64.
struct Index {
  Sym value;
  bool operator==(const Index&) const = default;
};

/// The element of a map's operand at the position being computed.
struct Operand {
  int position = 0;
  bool operator==(const Operand&) const = default;
};

/// An element of one of a kernel's buffers.
struct Read {
  int buffer = 0;
  Indices indices;
  bool operator==(const Read&) const = default;
};

/// The first argument where no condition is negative, and the second elsewhere. Unlike Op::Select
/// it evaluates only the one that it takes, so the first may read out of bounds.
struct Guard {
  std::vector<Sym> conditions;
  bool operator==(const Guard&) const = default;
};

/// Combines its argument over all values of `variables`.
struct Reduction {
  Op op = Op::Add;
  Indices variables;
  bool operator==(const Reduction&) const = default;
};

/// The second argument, with `variable` set to the first: an int64 index that comes from data.
/// The kernel fails with `complaint` if that is not in [0, extent).
struct Lookup {
  Sym variable;
  Sym extent;
  std::string complaint;
  bool operator==(const Lookup&) const = default;
};

using Kind = std::variant<Scalar, Index, Operand, Op, Read, Guard, Reduction, Lookup>;

}  // namespace expr

/// An immutable, typed node. Nodes are shared, so an expression is a DAG.
class Expr {
 public:
  /// A node as given. `apply` and `guard`, below, simplify as they build.
  Expr(DType dtype, expr::Kind kind, std::vector<Expr> arguments = {});
  Expr(Scalar literal) : Expr(literal.dtype(), literal) {}  // NOLINT(google-explicit-constructor)

  static Expr index(const Sym& value);
  static Expr operand(int position, DType dtype) { return {dtype, expr::Operand{position}}; }

  DType dtype() const;
  const expr::Kind& kind() const;
  const std::vector<Expr>& arguments() const;
  const Expr& argument(int position) const { return arguments().at(position); }

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&kind());
  }
  bool is(Op op) const { return as<Op>() != nullptr && *as<Op>() == op; }

  /// A literal of this expression's type.
  Expr like(double value) const { return Scalar::real(dtype(), value); }

  /// The same for copies of one node, and different for all others.
  const void* identity() const { return node_.get(); }
  size_t hash() const;
  bool operator==(const Expr& other) const;

 private:
  struct Node;
  std::shared_ptr<const Node> node_;
};

/// Applies any operator but the two casts. It folds literals, and identities that hold for every
/// value, NaN and -0 included.
Expr apply(Op op, std::vector<Expr> arguments);
Expr cast(const Expr& value, DType dtype);
Expr bitcast(const Expr& value, DType dtype);
/// Drops the conditions that always hold.
Expr guard(const std::vector<Sym>& conditions, const Expr& inside, const Expr& outside);

/// The conditions that may be negative, each once.
std::vector<Sym> open_conditions(const std::vector<Sym>& conditions);

inline Expr operator-(const Expr& a) { return apply(Op::Neg, {a}); }
inline Expr operator+(const Expr& a, const Expr& b) { return apply(Op::Add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(Op::Sub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(Op::Mul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return apply(Op::Div, {a, b}); }
inline Expr less(const Expr& a, const Expr& b) { return apply(Op::Less, {a, b}); }
inline Expr equal(const Expr& a, const Expr& b) { return apply(Op::Equal, {a, b}); }
inline Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  return apply(Op::Select, {condition, a, b});
}

/// Visits each distinct node once, after its arguments.
void for_each_node(const Expr& root, const std::function<void(const Expr&)>& visit);

/// Rebuilds an expression from its leaves up. `rule` sees each distinct node once, with its
/// arguments already rebuilt, and returns what stands for it.
Expr transform(const Expr& root, const std::function<Expr(const Expr&)>& rule);

/// Substitutes in every symbolic integer that the expression holds.
Expr substitute(const Expr& root, const Substitution& replacement);

/// Whether `leaf` occurs in any symbolic integer that the expression holds.
bool depends_on(const Expr& root, const Sym& leaf);

/// `name_of_tensor` names operands and buffers by their numbers. A compound node that is used twice
/// is named in a closing `where` clause, so the text grows with the DAG and not with its paths.
std::string to_string(const Expr& root, const std::function<std::string(int)>& name_of_tensor);

}  // namespace ferrule
