// Walks over a Sym: substitution, dependence, evaluation and printing.
#include <algorithm>
#include <cmath>

#include "support/arithmetic.hpp"
#include "support/sym.hpp"

namespace ferrule {
namespace {

using Kind = Atom::Kind;

bool same_leaf(const Atom& a, const Atom& b) {
  return a.kind == b.kind && a.number == b.number && a.name == b.name;
}

bool any_leaf(const Atom& atom, const std::function<bool(const Atom&)>& test) {
  return atom.is_leaf() ? test(atom) : any_leaf(atom.left, test) || any_leaf(atom.right, test);
}

Sym substitute(const AtomRef& atom, const Substitution& replacement) {
  if (atom->is_leaf()) {
    if (std::optional<Sym> value = replacement(*atom)) return *value;
    if (atom->extent().is_constant()) return to_sym(atom);
  }
  const Sym a = substitute(atom->left, replacement);
  const Sym b = substitute(atom->right, replacement);
  if (a == atom->left && b == atom->right) return to_sym(atom);
  switch (atom->kind) {
    case Kind::Axis: return Sym::axis(atom->number, a);
    case Kind::Variable: return Sym::variable(atom->name, atom->number, a);
    // A divisor can turn out not to be positive only where the result is never used.
    case Kind::Div: return b.highest() <= 0 ? 0 : a / b;
    case Kind::Mod: return b.highest() <= 0 ? 0 : a % b;
    case Kind::Min: return min(a, b);
    case Kind::Max: return max(a, b);
    case Kind::Size: break;
  }
  bug("a size has operands");
}

int64_t evaluate(const Atom& atom, std::span<const int64_t> axes) {
  if (atom.is_leaf()) {
    FERRULE_ASSERT(atom.kind == Kind::Axis && atom.number < axes.size());
    return axes[atom.number];
  }
  const int64_t a = evaluate(atom.left, axes);
  const int64_t b = evaluate(atom.right, axes);
  if (atom.kind == Kind::Div) return floor_div(a, b);
  if (atom.kind == Kind::Mod) return floor_mod(a, b);
  return atom.kind == Kind::Min ? std::min(a, b) : std::max(a, b);
}

double estimate(const Atom& atom) {
  constexpr int64_t kTypicalSize = 64;
  if (atom.kind == Kind::Size) return kTypicalSize;
  const int64_t a = estimate(atom.left);
  if (atom.is_index()) return static_cast<double>(a - 1);
  const int64_t b = estimate(atom.right);
  if (atom.kind == Kind::Min || atom.kind == Kind::Max)
    return static_cast<double>(atom.kind == Kind::Min ? std::min(a, b) : std::max(a, b));
  if (b <= 0) return 0;
  // A size that is cut into long pieces, such as the samples of a sound, is long itself.
  constexpr int64_t kFewestPieces = 8;
  if (atom.kind == Kind::Div && atom.right.is_constant() && b > kTypicalSize / 2 &&
      has_size(atom.left) && !any_leaf(atom.left, &Atom::is_index))
    return static_cast<double>(std::max(floor_div(a, b), kFewestPieces));
  return static_cast<double>(atom.kind == Kind::Div ? floor_div(a, b) : floor_mod(a, b));
}

std::string as_operand(const Sym& value) {
  const bool simple =
      value.is_constant() || (value.atom() != nullptr && value.atom()->kind != Kind::Div &&
                              value.atom()->kind != Kind::Mod);
  return simple ? to_string(value) : "(" + to_string(value) + ")";
}

std::string to_string(const Atom& atom) {
  switch (atom.kind) {
    case Kind::Axis: return fmt::format("i{}", atom.number);
    case Kind::Variable: return fmt::format("{}{}", atom.name, atom.number);
    case Kind::Size:
      return atom.number == 0 ? atom.name : fmt::format("{}#{}", atom.name, atom.number);
    case Kind::Div: return as_operand(atom.left) + " / " + as_operand(atom.right);
    case Kind::Mod: return as_operand(atom.left) + " % " + as_operand(atom.right);
    case Kind::Min: return fmt::format("min({}, {})", atom.left, atom.right);
    case Kind::Max: return fmt::format("max({}, {})", atom.left, atom.right);
  }
  bug("unknown kind of atom");
}

uint64_t magnitude(int64_t value) { return value < 0 ? 0 - static_cast<uint64_t>(value) : value; }

}  // namespace

Sym substitute(const Sym& expression, const Substitution& replacement) {
  if (expression.is_constant()) return expression;
  std::vector<Term> terms;
  int64_t constant = expression.constant_term();
  for (const Term& term : expression.terms()) {
    Sym product = term.coefficient;
    for (const AtomRef& factor : term.factors) product *= substitute(factor, replacement);
    terms.insert(terms.end(), product.terms().begin(), product.terms().end());
    constant = checked_add(constant, product.constant_term());
  }
  return Sym::sum(std::move(terms), constant);
}

Substitution axes_to(std::span<const Sym> indices) {
  return [indices](const Atom& leaf) -> std::optional<Sym> {
    if (leaf.kind != Kind::Axis) return std::nullopt;
    FERRULE_ASSERT(leaf.number < indices.size());
    return indices[leaf.number];
  };
}

bool is_leaf(const Sym& value, const Atom& leaf) {
  return value.atom() != nullptr && same_leaf(*value.atom(), leaf);
}

Substitution leaf_to(Sym leaf, Sym value) {
  return [leaf = std::move(leaf), value = std::move(value)](const Atom& atom) {
    return is_leaf(leaf, atom) ? std::optional(value) : std::nullopt;
  };
}

bool any_leaf(const Sym& expression, const std::function<bool(const Atom&)>& test) {
  return std::ranges::any_of(expression.terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors,
                               [&](const AtomRef& atom) { return any_leaf(*atom, test); });
  });
}

bool has_size(const Sym& expression) {
  return any_leaf(expression, [](const Atom& leaf) { return leaf.kind == Kind::Size; });
}

bool is_size(const Sym& value) {
  return value.atom() != nullptr && value.atom()->kind == Kind::Size;
}

bool depends_on(const Sym& expression, const Sym& leaf) {
  const Atom* wanted = leaf.atom();
  return wanted != nullptr &&
         any_leaf(expression, [&](const Atom& atom) { return same_leaf(atom, *wanted); });
}

std::optional<Sym> stride_along(const Sym& expression, const Sym& leaf) {
  const Atom* wanted = leaf.atom();
  if (wanted == nullptr) return Sym(0);
  const auto is_wanted = [&](const Atom& atom) { return same_leaf(atom, *wanted); };
  std::vector<Term> stride;
  for (const Term& term : expression.terms()) {
    Term rest{term.coefficient, {}};
    for (const AtomRef& factor : term.factors) {
      if (is_wanted(*factor)) continue;
      if (any_leaf(*factor, is_wanted)) return std::nullopt;
      rest.factors.push_back(factor);
    }
    const size_t power = term.factors.size() - rest.factors.size();
    if (power > 1) return std::nullopt;
    if (power == 1) stride.push_back(std::move(rest));
  }
  return Sym::sum(std::move(stride));
}

int64_t evaluate(const Sym& expression, std::span<const int64_t> axes) {
  int64_t sum = expression.constant_term();
  for (const Term& term : expression.terms()) {
    int64_t product = term.coefficient;
    for (const AtomRef& factor : term.factors)
      product = checked_mul(product, evaluate(*factor, axes));
    sum = checked_add(sum, product);
  }
  return sum;
}

int64_t estimate(const Sym& expression) {
  if (expression.is_constant()) return expression.value();
  auto sum = static_cast<double>(expression.constant_term());
  for (const Term& term : expression.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const AtomRef& factor : term.factors) product *= estimate(*factor);
    sum += product;
  }
  // The product of a dozen typical sizes is past 64 bits, and callers scale what they get.
  constexpr double kLimit = 0x1p48;
  return std::isnan(sum) ? 0 : static_cast<int64_t>(std::clamp(sum, -kLimit, kLimit));
}

std::string to_string(const Sym& expression) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& term) {
    if (text.empty()) {
      text = coefficient < 0 ? "0 - " + term : term;
    } else {
      text += (coefficient < 0 ? " - " : " + ") + term;
    }
  };
  const int64_t constant = expression.constant_term();
  if (expression.is_constant()) return std::to_string(constant);

  // Positive parts come first, so that 3 - i reads as it is written.
  for (const bool positive : {true, false}) {
    for (const Term& term : expression.terms()) {
      if ((term.coefficient > 0) != positive) continue;
      std::string product;
      for (const AtomRef& factor : term.factors) {
        product += product.empty() ? to_string(*factor) : " * " + as_operand(to_sym(factor));
      }
      if (magnitude(term.coefficient) != 1)
        product += fmt::format(" * {}", magnitude(term.coefficient));
      append(term.coefficient, product);
    }
    if (constant != 0 && (constant > 0) == positive)
      append(constant, std::to_string(magnitude(constant)));
  }
  return text;
}

}  // namespace ferrule
