// Reasoning about which of two Syms is the larger: proofs, minima and maxima, and intervals.
#include <algorithm>
#include <cmath>

#include "support/error.hpp"
#include "support/sym.hpp"

namespace ferrule {
namespace {

using Kind = Atom::Kind;
using Ranges = std::function<std::optional<Interval>(const Atom&)>;

/// How many minima, maxima and quotients a proof may open, one inside another.
constexpr int kProofDepth = 4;

/// Whether the term is a minimum that is added, or a maximum that is subtracted.
bool needs_both_operands(const Term& term) {
  return term.factors.front()->kind == (term.coefficient > 0 ? Kind::Min : Kind::Max);
}

/// The largest magnitude among the coefficients and the constant.
double largest_number(const Sym& value) {
  double largest = std::abs(static_cast<double>(value.constant_term()));
  for (const Term& term : value.terms())
    largest = std::max(largest, std::abs(static_cast<double>(term.coefficient)));
  return largest;
}

bool never_negative(const Sym& value, int depth) {
  if (value.lowest() >= 0) return true;
  if (value.highest() < 0 || depth == 0) return false;

  // An index with a free extent has no useful numeric bound, so its extent stands in for it.
  const auto has_free_extent = [](const Atom& leaf) {
    return leaf.is_index() && !leaf.extent().is_constant();
  };
  if (any_leaf(value, has_free_extent)) {
    const auto range = [](const Atom& leaf) {
      return leaf.is_index() ? std::optional(Interval{0, leaf.extent() - 1}) : std::nullopt;
    };
    return never_negative(interval_of(value, range).first, depth - 1);
  }

  // Opening a term whose operands must both pass loses nothing, so those come first.
  std::vector<Term> terms(value.terms().begin(), value.terms().end());
  std::ranges::stable_partition(terms, needs_both_operands);
  for (const Term& term : terms) {
    const Atom& atom = *term.factors.front();
    if (term.factors.size() != 1 || atom.is_leaf()) continue;
    const int64_t scale = term.coefficient;
    const Sym rest = value - Sym::sum({term});
    const auto holds_for = [&](const Sym& part) {
      return never_negative(rest + part * scale, depth - 1);
    };
    if (atom.kind == Kind::Min || atom.kind == Kind::Max) {
      return needs_both_operands(term) ? holds_for(atom.left) && holds_for(atom.right)
                                       : holds_for(atom.left) || holds_for(atom.right);
    }
    if (atom.kind == Kind::Div && atom.right.is_constant()) {
      // x - c < x / c * c <= x, and value >= 0 exactly if value * c > -c.
      const Sym& c = atom.right;
      // A proof whose numbers would overflow is not attempted.
      if (largest_number(value) * (largest_number(atom.left) + largest_number(c)) > 0x1p60)
        return false;
      const Sym rounded = scale > 0 ? atom.left - c + 1 : atom.left;
      return never_negative(rest * c + rounded * scale + c - 1, depth - 1);
    }
    if (atom.kind == Kind::Mod && !atom.right.is_constant() && scale < 0)
      return holds_for(atom.right - 1);
  }
  return false;
}

Sym extreme(Kind kind, const Sym& a, const Sym& b) {
  if (always_at_most(a, b)) return kind == Kind::Min ? a : b;
  if (always_at_most(b, a)) return kind == Kind::Min ? b : a;
  const bool ordered = Sym::order(a, b) > 0;
  return to_sym(std::make_shared<Atom>(Atom{kind, 0, "", ordered ? a : b, ordered ? b : a}));
}

bool is_point(const Interval& range) { return range.first == range.last; }

Interval interval_of_atom(const AtomRef& atom, const Ranges& range_of) {
  const Sym self = to_sym(atom);
  if (atom->is_leaf()) return range_of(*atom).value_or(Interval{self, self});
  const Interval a = interval_of(atom->left, range_of);
  const Interval b = interval_of(atom->right, range_of);
  switch (atom->kind) {
    case Kind::Min: return {min(a.first, b.first), min(a.last, b.last)};
    case Kind::Max: return {max(a.first, b.first), max(a.last, b.last)};
    case Kind::Div:
      if (is_point(b)) return {a.first / b.first, a.last / b.first};
      return {min(a.first, 0), max(a.last, 0)};
    default:
      if (is_point(b) && a.first / b.first == a.last / b.first)
        return {a.first % b.first, a.last % b.first};
      return {0, b.last - 1};
  }
}

/// A range, and whether its ends are known not to be negative wherever it is not empty.
struct Factor {
  Interval range;
  bool never_negative = true;
};

Factor multiply(const Factor& a, const Factor& b) {
  const auto [x, y] = std::pair(a.range, b.range);
  if (a.never_negative && b.never_negative) return {{x.first * y.first, x.last * y.last}};
  if (a.never_negative && is_point(x)) return {{x.first * y.first, x.first * y.last}, false};
  if (b.never_negative && is_point(y)) return {{x.first * y.first, x.last * y.first}, false};
  const Sym p = x.first * y.first;
  const Sym q = x.first * y.last;
  const Sym r = x.last * y.first;
  const Sym s = x.last * y.last;
  return {{min(min(p, q), min(r, s)), max(max(p, q), max(r, s))}, false};
}

}  // namespace

bool always_at_most(const Sym& a, const Sym& b) {
  if (a.highest() <= b.lowest()) return true;
  return a.lowest() <= b.highest() && never_negative(b - a, kProofDepth);
}

Sym min(const Sym& a, const Sym& b) { return extreme(Kind::Min, a, b); }
Sym max(const Sym& a, const Sym& b) { return extreme(Kind::Max, a, b); }

Interval interval_of(const Sym& expression, const Ranges& range_of) {
  Interval total{expression.constant_term(), expression.constant_term()};
  for (const Term& term : expression.terms()) {
    Factor product{{1, 1}};
    for (const AtomRef& atom : term.factors) {
      const Interval range = interval_of_atom(atom, range_of);
      product = multiply(product, {range, range.first.lowest() >= 0});
    }
    if (term.coefficient < 0) std::swap(product.range.first, product.range.last);
    total.first += product.range.first * term.coefficient;
    total.last += product.range.last * term.coefficient;
  }
  return total;
}

}  // namespace ferrule
