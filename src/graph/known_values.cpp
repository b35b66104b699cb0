#include "graph/known_values.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "graph/evaluate.hpp"
#include "graph/sizes.hpp"
#include "support/rejection.hpp"

namespace ferrule {
namespace {

using Syms = std::vector<Sym>;
using Elements = std::vector<std::optional<Sym>>;

/// Limits on what is computed for an importer, far above any real list of sizes, axes or scales.
constexpr int64_t kMaxConstantSteps = 1 << 22;
constexpr int64_t kMaxSymbolicElements = 1 << 10;
constexpr size_t kMaxSymbolicComplexity = 1 << 8;

/// Every answer is kept, so there is a limit on them all. Past it only short lists are known.
constexpr int64_t kMaxTotalSteps = 1 << 24;
constexpr int64_t kStepsPerFormula = sizeof(std::optional<Sym>) / sizeof(int64_t);
constexpr int64_t kFreeSteps = kMaxRank * kStepsPerFormula;

bool at_most(const Sym& count, int64_t limit) {
  return count.is_constant() && count.value() <= limit;
}

std::optional<Sym> apply_symbolically(const Expr& node, Op op, const Syms& arguments) {
  const Sym& a = arguments.front();
  const Sym& b = arguments.back();
  // Arithmetic near the ends of int64 wraps, which a Sym cannot.
  const auto is_vast = [](const Sym& value) {
    return std::abs(static_cast<double>(value.constant_term())) > kMaxElements;
  };
  if (op != Op::Cast && op != Op::Min && op != Op::Max && std::ranges::any_of(arguments, is_vast))
    return std::nullopt;
  const bool natural = always_at_most(0, a) && always_at_most(0, b) && b != 0;
  const bool is_logical = node.dtype() == DType::Bool;
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return max(a, -a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return natural ? std::optional(a / b) : std::nullopt;
    case Op::Rem: return natural ? std::optional(a % b) : std::nullopt;
    case Op::Min: return min(a, b);
    case Op::Max: return max(a, b);
    case Op::Equal:
      return always_below(a, b) || always_below(b, a) ? 0 : 1 - is_positive(distance(a, b));
    case Op::Less: return is_positive(b - a);
    case Op::LessEqual: return is_positive(b - a + 1);
    case Op::Not: return is_logical ? std::optional(1 - a) : std::nullopt;
    case Op::And: return is_logical ? std::optional(min(a, b)) : std::nullopt;
    case Op::Or: return is_logical ? std::optional(max(a, b)) : std::nullopt;
    case Op::Select: return b + (arguments[1] - b) * a;
    case Op::Cast:
      if (is_logical) return is_vast(a) ? std::nullopt : std::optional(is_positive(distance(a, 0)));
      // Exporters pass sizes through int32, which holds any that a model can have.
      return node.dtype() == DType::I64 || node.dtype() == DType::I32 ? std::optional(a)
                                                                      : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Sym> evaluate_symbolically(const Expr& node, const Indices& point,
                                         const Elements& operands) {
  if (is_float(node.dtype())) return std::nullopt;
  if (const auto* literal = node.as<Scalar>()) return literal->as_integer();
  if (const auto* index = node.as<expr::Index>()) return substitute(index->value, axes_to(point));
  if (const auto* operand = node.as<expr::Operand>()) return operands[operand->position];

  Syms arguments;
  std::vector<Scalar> literals;
  if (node.is(Op::Select)) {
    // The branch that is not taken need not be known.
    const std::optional<Sym> condition = evaluate_symbolically(node.argument(0), point, operands);
    if (condition && condition->is_constant())
      return evaluate_symbolically(node.argument(*condition == 0 ? 2 : 1), point, operands);
  }
  for (const Expr& argument : node.arguments()) {
    const std::optional<Sym> value = evaluate_symbolically(argument, point, operands);
    if (!value || value->complexity() > kMaxSymbolicComplexity) return std::nullopt;
    arguments.push_back(*value);
    if (value->is_constant()) literals.push_back(Scalar::integer(argument.dtype(), value->value()));
  }
  const Op op = *node.as<Op>();
  if (literals.size() == arguments.size()) return apply(op, node.dtype(), literals).as_integer();
  return apply_symbolically(node, op, arguments);
}

/// A small tensor's symbolic elements.
struct Table {
  const Shape* shape;
  const Elements* elements;

  std::optional<Sym> at(int64_t position) const {
    return elements->empty() ? std::nullopt : elements->at(position);
  }

  std::optional<Sym> read(const Access& access, const Indices& point, const Sym& outside) const {
    const Access place = access.substituted(axes_to(point));
    if (!place.guards.empty())
      return is_static(place.guards) ? std::optional(outside) : std::nullopt;
    const Sym position = flatten(place.indices, *shape);
    return position.is_constant() ? at(position.value()) : std::nullopt;
  }
};

std::optional<Sym> symbolic_element(const Node& node, const std::vector<Table>& operands,
                                    int64_t position) {
  Indices point = unflatten(position, node.type.shape);
  if (const auto* map = node.as<Map>()) {
    Elements elements;
    for (const Table& operand : operands) elements.push_back(operand.at(position));
    return evaluate_symbolically(map->body, point, elements);
  }
  if (const auto* view = node.as<View>())
    return operands[0].read(view->access, point, view->fill.as_integer());
  if (const auto* concat = node.as<Concat>()) {
    Sym& index = point[concat->axis];
    for (const Table& part : operands) {
      const Sym& extent = part.shape->at(concat->axis);
      if (always_below(index, extent)) return part.read({point}, {}, 0);
      if (!extent.is_constant()) return std::nullopt;
      index = index - extent;
    }
  }
  if (const auto* gather = node.as<Gather>()) {
    Access access;
    size_t pick = 1;
    for (const std::optional<Sym>& known : gather->indices) {
      const Sym& extent = operands[0].shape->at(access.indices.size());
      const std::optional<Sym> index =
          known ? substitute(*known, axes_to(point)) : operands[pick++].at(position);
      if (!index || !always_at_most(-extent, *index) || !always_below(*index, extent))
        return std::nullopt;
      access.indices.push_back(*index % extent);
    }
    return operands[0].read(access, {}, 0);
  }
  if (const auto* reduce = node.as<Reduce>()) {
    const Sym count = product(reduce->extents);
    if (!at_most(count, kMaxSymbolicElements)) return std::nullopt;
    const Sym identity = identity_of(reduce->op, node.type.dtype).as_integer();
    const Expr step =
        apply(reduce->op, {Expr::operand(0, node.type.dtype), Expr::operand(1, node.type.dtype)});
    std::optional<Sym> total = identity;
    for (int64_t k = 0; total && k < count.value(); ++k) {
      const auto term =
          operands[0].read(reduce->access, joined(point, unflatten(k, reduce->extents)), identity);
      total = term ? evaluate_symbolically(step, {}, {total, term}) : std::nullopt;
    }
    return total;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Array> KnownValues::constant(Value value) { return facts_of(value.id()).constant; }

std::optional<Syms> KnownValues::symbolic(Value value) {
  Syms elements;
  for (const std::optional<Sym>& element : facts_of(value.id()).symbolic) {
    if (element) elements.push_back(*element);
  }
  return product(value.shape()) == std::ssize(elements) ? std::optional(elements) : std::nullopt;
}

Syms KnownValues::integers(Value value, const std::string& name) {
  if (std::optional<Syms> known = symbolic(value)) return *std::move(known);
  const Sym count = product(value.shape());
  if (!at_most(count, kMaxSymbolicElements))
    reject("its {} has the shape {}, but must have a fixed number of elements, and at most {}",
           name, to_string(value.shape()), kMaxSymbolicElements);
  Elements& elements = facts_of(value.id()).symbolic;
  elements.resize(count.value());
  std::vector<int64_t> unknown;
  for (int64_t i = 0; i < count.value(); ++i) {
    if (!elements[i]) unknown.push_back(i);
  }
  Value wanted = reshape(value, {count});
  if (unknown.size() < elements.size())
    wanted = take(wanted, ferrule::constant(value.graph(), Array::of(unknown)), 0);
  const Syms read = read_integers(wanted, name);
  for (size_t i = 0; i < unknown.size(); ++i) elements[unknown[i]] = read[i];
  return symbolic(value).value();
}

KnownValues::Facts& KnownValues::facts_of(NodeId id) {
  std::vector<NodeId> pending{id};
  while (!pending.empty()) {
    const NodeId next = pending.back();
    const size_t waiting = pending.size();
    if (!facts_.contains(next)) {
      for (const NodeId operand : graph_[next].operands) {
        if (!facts_.contains(operand)) pending.push_back(operand);
      }
      if (pending.size() > waiting) continue;
      const std::optional<Value> source =
          region_ != nullptr ? region_->source_of(next) : std::nullopt;
      facts_.emplace(next, source ? outer_->facts_of(source->id()) : derive(graph_[next]));
    }
    pending.pop_back();
  }
  return facts_.at(id);
}

bool KnownValues::afford(int64_t steps) {
  if (outer_ != nullptr) return outer_->afford(steps);
  if (steps <= kFreeSteps) return true;
  if (spent_ + steps > kMaxTotalSteps) return false;
  spent_ += steps;
  return true;
}

KnownValues::Facts KnownValues::derive(const Node& node) {
  Facts facts;
  if (node.is<Input>() || !node.type.is_tensor()) return facts;
  std::vector<Array> arrays;
  std::vector<Table> tables;
  for (const NodeId operand : node.operands) {
    const Facts& known = facts_.at(operand);
    if (known.constant) arrays.push_back(*known.constant);
    tables.push_back({&graph_[operand].type.shape, &known.symbolic});
  }
  const std::optional<int64_t> steps = evaluation_steps(node);
  if (node.is<Constant>() || (arrays.size() == node.operands.size() && steps &&
                              *steps <= kMaxConstantSteps && afford(*steps))) {
    facts.constant = evaluate(node, arrays);
  }

  const Sym count = product(node.type.shape);
  if (is_float(node.type.dtype) ||
      !at_most(count, facts.constant ? kMaxConstantSteps : kMaxSymbolicElements))
    return facts;
  const auto says_nothing = [](const Table& table) { return table.elements->empty(); };
  if (!facts.constant && !tables.empty() && std::ranges::all_of(tables, says_nothing)) return facts;
  if (!afford(count.value() * kStepsPerFormula)) return facts;
  for (int64_t position = 0; position < count.value(); ++position) {
    facts.symbolic.push_back(facts.constant ? element(*facts.constant, position).as_integer()
                                            : symbolic_element(node, tables, position));
  }
  const auto is_number = [](const std::optional<Sym>& value) {
    return value && value->is_constant();
  };
  if (!facts.constant && std::ranges::all_of(facts.symbolic, is_number)) {
    facts.constant = Array(node.type.dtype, extents_of(node.type.shape));
    for (int64_t i = 0; i < count.value(); ++i)
      set_element(*facts.constant, i, Scalar::integer(node.type.dtype, facts.symbolic[i]->value()));
  }
  return facts;
}

}  // namespace ferrule
