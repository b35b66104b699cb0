#include "codegen/c/indices.hpp"

#include <algorithm>
#include <cmath>

#include "codegen/terms.hpp"

namespace ferrule::c_backend {
namespace {

/// Whether 32 bits hold every partial sum, in any order, and one more.
bool is_narrow(const Sym& expression) {
  double most = std::abs(static_cast<double>(expression.constant_term()));
  for (const Term& term : expression.terms()) {
    double magnitude = std::abs(static_cast<double>(term.coefficient));
    for (const AtomRef& factor : term.factors) {
      const Sym value = to_sym(factor);
      magnitude *= std::max(
          {1.0, -static_cast<double>(value.lowest()), static_cast<double>(value.highest())});
    }
    most += magnitude;
  }
  return most < INT32_MAX;
}

std::string_view type_of(const Sym& expression) { return is_narrow(expression) ? "i32" : "i64"; }

}  // namespace

std::string IndexPrinter::name_of(const Atom& leaf) {
  return leaf.is_index() ? fmt::format("{}_{}", leaf.name, leaf.number) : leaf.name;
}

std::string IndexPrinter::declaration(const Sym& leaf) {
  return fmt::format("{} {}", type_of(leaf), name_of(*leaf.atom()));
}

void IndexPrinter::block(const std::string& heading, const Body& body, const Body& otherwise) {
  const auto scoped = [&](const Body& inner) -> Body {
    return [&] {
      scopes_.emplace_back();
      inner();
      scopes_.pop_back();
    };
  };
  out_->block(heading, scoped(body), otherwise ? scoped(otherwise) : otherwise);
}

void IndexPrinter::loop(std::string_view hint, const Sym& variable, const Body& body) {
  const Atom& leaf = *variable.atom();
  block(fmt::format("{0}for ({1} = 0; {2} < {3}; ++{2})", hint, declaration(variable),
                    name_of(leaf), value(leaf.extent())),
        [&] {
          start(variable);
          body();
        });
}

void IndexPrinter::branch(const std::vector<Sym>& conditions, const Body& then,
                          const Body& otherwise) {
  block(fmt::format("if ({})", all_hold(conditions)), then, otherwise);
}

std::string IndexPrinter::value(const Sym& expression) {
  const int64_t constant = expression.constant_term();
  if (expression.is_constant()) return std::to_string(constant);
  // Neighbouring addresses differ only in their constants.
  std::string rest = named(expression - constant, out_->depth());
  if (constant == 0) return rest;
  return fmt::format("{}{} {} {}", is_narrow(expression) ? "" : "(i64)", rest,
                     constant < 0 ? '-' : '+', std::abs(constant));
}

std::string IndexPrinter::all_hold(const std::vector<Sym>& conditions) {
  std::vector<std::string> parts;
  parts.reserve(conditions.size());
  for (const Sym& condition : conditions) parts.push_back(value(condition) + " >= 0");
  return fmt::to_string(fmt::join(parts, " && "));
}

std::string IndexPrinter::named(const Sym& expression, size_t depth) {
  if (expression.is_constant()) return fmt::format("({})", expression.value());
  const Atom* atom = expression.atom();
  if (atom != nullptr && atom->is_leaf()) {
    if (!atom->is_index()) sizes_.insert(expression);
    return name_of(*atom);
  }
  // A GPU's compiler won't move a division by a free size out of a branch, and so out of its loop.
  if (atom != nullptr && atom->kind <= Atom::Kind::Mod && !atom->right.is_constant()) {
    depth = 0;
    any_leaf(expression, [&](const Atom& leaf) {
      if (leaf.is_index()) depth = std::max(depth, starts_.at(leaf.number));
      return false;
    });
  }
  for (const auto& scope : std::span(scopes_).first(depth + 1)) {
    if (const auto found = scope.find(expression); found != scope.end()) return found->second;
  }
  const std::string text = atom != nullptr ? compound(*atom, depth) : sum(expression, depth);
  const std::string& name = scopes_[depth][expression] = fmt::format("i{}_", names_++);
  out_->line_at(depth, fmt::format("const {} {} = {};", type_of(expression), name, text));
  return name;
}

std::string IndexPrinter::sum(const Sym& expression, size_t depth) {
  std::vector<std::string> parts;
  for (const Term& term : outermost_first(expression)) {
    std::vector<std::string> factors;
    for (const AtomRef& factor : term.factors) factors.push_back(named(to_sym(factor), depth));
    if (term.coefficient != 1) factors.push_back(std::to_string(term.coefficient));
    parts.push_back(
        fmt::format("{}{}", is_narrow(expression) ? "" : "(i64)", fmt::join(factors, " * ")));
  }
  if (expression.constant_term() != 0) parts.push_back(std::to_string(expression.constant_term()));
  return fmt::to_string(fmt::join(parts, " + "));
}

std::string IndexPrinter::compound(const Atom& atom, size_t depth) {
  const std::string a = named(atom.left, depth);
  std::string b = named(atom.right, depth);
  if (atom.kind == Atom::Kind::Min) return fmt::format("{0} < {1} ? {0} : {1}", a, b);
  if (atom.kind == Atom::Kind::Max) return fmt::format("{0} < {1} ? {1} : {0}", a, b);

  // A free divisor is zero only where the result is not used, but it must not trap there.
  if (atom.right.lowest() < 1) b = fmt::format("({0} < 1 ? 1 : {0})", b);
  const bool is_quotient = atom.kind == Atom::Kind::Div;
  if (atom.left.lowest() >= 0) {
    return fmt::format("({0}){1} {2} ({0}){3}",
                       is_narrow(atom.left) && is_narrow(atom.right) ? "u32" : "u64", a,
                       is_quotient ? '/' : '%', b);
  }
  return is_quotient ? fmt::format("{0} < 0 ? ~(~{0} / {1}) : {0} / {1}", a, b)
                     : fmt::format("{0} < 0 ? {1} - 1 - ~{0} % {1} : {0} % {1}", a, b);
}

}  // namespace ferrule::c_backend
