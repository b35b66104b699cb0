#include "graph/expr.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "support/hash.hpp"
#include "support/overloaded.hpp"

namespace ferrule {
namespace {

/// The symbolic integers that a node holds itself, apart from the variables that it binds.
std::span<const Sym> syms_of(const expr::Kind& kind) {
  using Syms = std::span<const Sym>;
  return match(
      kind, [](const expr::Index& index) { return Syms(&index.value, 1); },
      [](const expr::Read& read) { return Syms(read.indices); },
      [](const expr::Guard& guard) { return Syms(guard.conditions); },
      [](const auto&) { return Syms(); });
}

bool is_literal(const Expr& value, double number) {
  const auto* literal = value.as<Scalar>();
  return literal != nullptr && *literal == Scalar::real(value.dtype(), number);
}

/// Whether a value was cast from `from` to a type that holds all its values.
bool is_widened(const Expr& value, DType from) {
  return value.is(Op::Cast) && value.argument(0).dtype() == from &&
         (value.dtype() == widened(from) || (is_float(from) && value.dtype() == DType::F64));
}

std::optional<Expr> simplify(Op op, DType result, const std::vector<Expr>& arguments) {
  const Expr& a = arguments.front();
  const Expr& b = arguments.back();
  switch (op) {
    case Op::Neg:
    case Op::Not:
      if (a.is(op)) return a.argument(0);
      break;
    case Op::Cast:
      if (is_widened(a, result)) return a.argument(0);
      break;
    case Op::Add:  // Among floats it is -0 that changes nothing: -0 + 0 is 0.
      if (is_literal(a, -0.0)) return b;
      if (is_literal(b, -0.0)) return a;
      break;
    case Op::Sub:
      if (is_literal(b, 0)) return a;
      break;
    case Op::Mul:
      if (is_literal(a, 1)) return b;
      [[fallthrough]];
    case Op::Div:
      if (is_literal(b, 1)) return a;
      break;
    case Op::Pow:
      if (is_literal(b, 1)) return a;
      if (is_literal(b, 2)) return a * a;
      if (is_literal(b, 3)) return a * a * a;
      if (is_literal(b, -1)) return a.like(1) / a;
      break;
    case Op::Min:
    case Op::Max:
      if (a == identity_of(op, a.dtype())) return b;
      if (b == identity_of(op, a.dtype())) return a;
      break;
    case Op::Select:
      if (const auto* condition = a.as<Scalar>())
        return arguments[condition->as_integer() != 0 ? 1 : 2];
      break;
    default: break;
  }
  return std::nullopt;
}

Expr fold(Op op, DType result, std::vector<Expr> arguments) {
  std::vector<Scalar> literals;
  for (const Expr& argument : arguments) {
    if (const auto* literal = argument.as<Scalar>()) literals.push_back(*literal);
  }
  if (literals.size() == arguments.size()) return apply(op, result, literals);
  if (std::optional<Expr> simpler = simplify(op, result, arguments)) return *simpler;
  return {result, op, std::move(arguments)};
}

Expr with_arguments(const Expr& node, std::vector<Expr> arguments) {
  if (std::ranges::equal(arguments, node.arguments(), {}, &Expr::identity, &Expr::identity))
    return node;
  if (const Op* op = node.as<Op>()) return fold(*op, node.dtype(), std::move(arguments));
  return {node.dtype(), node.kind(), std::move(arguments)};
}

}  // namespace

struct Expr::Node {
  DType dtype;
  expr::Kind kind;
  std::vector<Expr> arguments;
  size_t hash;
};

Expr::Expr(DType dtype, expr::Kind kind, std::vector<Expr> arguments) {
  size_t hash = combine_hash(kind.index(), static_cast<size_t>(dtype));
  hash = combine_hash(hash, match(
                                kind, [](Scalar literal) -> size_t { return literal.as_integer(); },
                                [](Op op) { return static_cast<size_t>(op); },
                                [](expr::Operand operand) -> size_t { return operand.position; },
                                [](const expr::Read& read) -> size_t { return read.buffer; },
                                [](const auto&) -> size_t { return 0; }));
  for (const Sym& sym : syms_of(kind)) hash = combine_hash(hash, sym.hash());
  for (const Expr& argument : arguments) hash = combine_hash(hash, argument.hash());
  node_ = std::make_shared<Node>(Node{dtype, std::move(kind), std::move(arguments), hash});
}

Expr Expr::index(const Sym& value) {
  if (value.is_constant()) return Scalar::integer(DType::I64, value.value());
  return {DType::I64, expr::Index{value}};
}

DType Expr::dtype() const { return node_->dtype; }
const expr::Kind& Expr::kind() const { return node_->kind; }
const std::vector<Expr>& Expr::arguments() const { return node_->arguments; }
size_t Expr::hash() const { return node_->hash; }

bool Expr::operator==(const Expr& other) const {
  // One difference ends the search, so a pair of nodes that is met again has been found equal.
  std::set<std::pair<const void*, const void*>> met;
  const auto same = [&](const auto& self, const Expr& a, const Expr& b) -> bool {
    if (a.node_ == b.node_) return true;
    if (a.hash() != b.hash() || a.dtype() != b.dtype() || a.kind() != b.kind()) return false;
    if (a.arguments().empty() || !met.emplace(a.identity(), b.identity()).second) return true;
    return std::ranges::equal(a.arguments(), b.arguments(),
                              [&](const Expr& x, const Expr& y) { return self(self, x, y); });
  };
  return same(same, *this, other);
}

Expr apply(Op op, std::vector<Expr> arguments) {
  FERRULE_ASSERT(arguments.size() == arity(op) && op != Op::Cast && op != Op::Bitcast);
  const DType type = arguments.back().dtype();
  if (op == Op::Select && arguments[0].dtype() != DType::Bool) {
    fail("the condition is {}, but must be bool", arguments[0].dtype());
  }
  for (size_t i = op == Op::Select ? 1 : 0; i < arguments.size(); ++i) {
    if (arguments[i].dtype() != type)
      fail("the operands are {} and {}, but must have one type", arguments[i].dtype(), type);
  }
  if (!accepts(op, type)) fail("{} is not supported on {}", name_of(op), type);
  return fold(op, is_comparison(op) ? DType::Bool : type, std::move(arguments));
}

Expr cast(const Expr& value, DType dtype) {
  return value.dtype() == dtype ? value : fold(Op::Cast, dtype, {value});
}

Expr bitcast(const Expr& value, DType dtype) {
  FERRULE_ASSERT(size_of(value.dtype()) == size_of(dtype));
  return value.dtype() == dtype ? value : fold(Op::Bitcast, dtype, {value});
}

std::vector<Sym> open_conditions(const std::vector<Sym>& conditions) {
  std::vector<Sym> open;
  for (const Sym& condition : conditions) {
    if (!always_at_most(0, condition) && std::ranges::count(open, condition) == 0)
      open.push_back(condition);
  }
  return open;
}

Expr guard(const std::vector<Sym>& conditions, const Expr& inside, const Expr& outside) {
  const auto never_holds = [](const Sym& condition) { return condition.highest() < 0; };
  if (std::ranges::any_of(conditions, never_holds)) return outside;
  std::vector<Sym> open = open_conditions(conditions);
  if (open.empty()) return inside;
  return {inside.dtype(), expr::Guard{std::move(open)}, {inside, outside}};
}

void for_each_node(const Expr& root, const std::function<void(const Expr&)>& visit) {
  std::unordered_set<const void*> seen;
  const std::function<void(const Expr&)> walk = [&](const Expr& node) {
    if (!seen.insert(node.identity()).second) return;
    for (const Expr& argument : node.arguments()) walk(argument);
    visit(node);
  };
  walk(root);
}

Expr transform(const Expr& root, const std::function<Expr(const Expr&)>& rule) {
  std::unordered_map<const void*, Expr> rebuilt;
  for_each_node(root, [&](const Expr& node) {
    std::vector<Expr> arguments;
    for (const Expr& argument : node.arguments())
      arguments.push_back(rebuilt.at(argument.identity()));
    rebuilt.emplace(node.identity(), rule(with_arguments(node, std::move(arguments))));
  });
  return rebuilt.at(root.identity());
}

Expr substitute(const Expr& root, const Substitution& replacement) {
  return transform(root, [&](const Expr& node) -> Expr {
    const Indices syms = substitute(syms_of(node.kind()), replacement);
    if (node.as<expr::Index>() != nullptr) return Expr::index(syms.front());
    if (node.as<expr::Guard>() != nullptr) return guard(syms, node.argument(0), node.argument(1));
    if (const auto* read = node.as<expr::Read>())
      return {node.dtype(), expr::Read{read->buffer, syms}};
    return node;
  });
}

bool depends_on(const Expr& root, const Sym& leaf) {
  bool found = false;
  for_each_node(root, [&](const Expr& node) {
    for (const Sym& sym : syms_of(node.kind())) found = found || depends_on(sym, leaf);
  });
  return found;
}

}  // namespace ferrule
