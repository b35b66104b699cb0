#include "graph/sizes.hpp"

#include "graph/builder.hpp"

namespace ferrule {
namespace {

/// Whether `test` passes for the graph's own facts, or for those of a graph around it.
bool any_facts(const Graph& graph, const std::function<bool(const SizeFacts&)>& test) {
  for (const SizeFacts* facts = &graph.size_facts(); facts != nullptr; facts = facts->outer.get()) {
    if (test(*facts)) return true;
  }
  return false;
}

bool may_be_one(const Sym& extent) { return !always_below(1, extent) && !always_below(extent, 1); }

/// `value` without the minima and maxima that are known to be one of their operands.
Sym settled(const Graph& graph, const Sym& value) {
  const auto settle = [&](const AtomRef& atom) {
    Sym self = to_sym(atom);
    const bool is_min = atom->kind == Atom::Kind::Min;
    if (!is_min && atom->kind != Atom::Kind::Max) return self;
    for (const Sym& operand : {atom->left, atom->right}) {
      if (holds(graph, is_min ? self - operand : operand - self)) return settled(graph, operand);
    }
    const Sym left = settled(graph, atom->left);
    const Sym right = settled(graph, atom->right);
    return is_min ? min(left, right) : max(left, right);
  };
  Sym sum = value.constant_term();
  for (const Term& term : value.terms()) {
    Sym product = term.coefficient;
    for (const AtomRef& factor : term.factors) product *= settle(factor);
    sum += product;
  }
  return sum;
}

/// Whether two extents can broadcast only by being equal, since neither is ever 1 without the
/// other.
bool cannot_stretch(const Graph& graph, const Sym& a, const Sym& b) {
  return (holds(graph, a - b) && holds(graph, b - a)) || (!may_be_one(a) && !may_be_one(b)) ||
         (always_at_most(min(a, 2), b) && always_at_most(min(b, 2), a)) ||
         settled(graph, a) == settled(graph, b);
}

bool stretches(const Graph& graph, const Sym& from, const Sym& to) {
  return any_facts(graph, [&](const SizeFacts& facts) {
    const auto found = facts.stretched.find(to);
    return found != facts.stretched.end() && found->second.contains(from);
  });
}

/// Whatever stretches to `from` does to `to`.
void record_stretch(Graph& graph, const Sym& from, const Sym& to) {
  std::set<Sym, SymLess> sources{from};
  any_facts(graph, [&](const SizeFacts& facts) {
    if (const auto found = facts.stretched.find(from); found != facts.stretched.end())
      sources.insert(found->second.begin(), found->second.end());
    return false;
  });
  graph.size_facts().stretched[to].merge(sources);
}

}  // namespace

Sym new_size(Graph& graph, std::string name) {
  return Sym::size(std::move(name), ++*graph.size_facts().count);
}

Sym name_size(Graph& graph, std::string name, const Sym& formula) {
  if (formula.is_constant() || is_size(formula)) return formula;
  Sym size;
  const bool is_named = any_facts(graph, [&](const SizeFacts& facts) {
    const auto found = facts.names.find(formula);
    if (found != facts.names.end()) size = found->second;
    return found != facts.names.end();
  });
  if (is_named) return size;
  size = graph.size_facts().names[formula] = new_size(graph, std::move(name));
  graph.add(NameSize{size, formula}, {}, {});
  return size;
}

std::vector<Sym> read_sizes(Value x, const std::string& name, std::string complaint) {
  std::vector<Sym> sizes(product(x.shape()).value());
  for (Sym& size : sizes) size = new_size(x.graph(), name);
  if (!sizes.empty())
    x.graph().add(ReadSizes{sizes, std::move(complaint)}, {cast(x, DType::I64)}, {});
  return sizes;
}

std::vector<Sym> read_integers(Value x, const std::string& name) {
  // An integer is its positive part less its negative part, and those are sizes.
  constexpr auto kLimit = static_cast<double>(kMaxElements);
  const Sym count = product(x.shape());
  if (x.dtype() == DType::U64) x = minimum(x, kLimit);
  const Value clamped = clamp(reshape(cast(x, DType::I64), {count}), -kLimit, kLimit);
  std::vector<Sym> parts =
      read_sizes(concat({maximum(clamped, 0), maximum(-clamped, 0)}, 0), name, "");
  for (int64_t i = 0; i < count.value(); ++i) parts[i] = parts[i] - parts[i + count.value()];
  parts.resize(count.value());
  return parts;
}

bool holds(const Graph& graph, const Sym& condition) {
  return always_at_most(0, condition) || any_facts(graph, [&](const SizeFacts& facts) {
           // Formulas that differ only by a constant are neighbours, with the strictest first.
           const auto next = facts.required.upper_bound(condition);
           return next != facts.required.begin() && (condition - *std::prev(next)).is_constant();
         });
}

void require(Graph& graph, const std::vector<Sym>& conditions, const std::string& complaint) {
  std::vector<Sym> open;
  for (const Sym& condition : conditions) {
    if (always_below(condition, 0)) throw Error(complaint);
    if (!holds(graph, condition)) open.push_back(condition);
  }
  if (open.empty()) return;
  graph.size_facts().required.insert(open.begin(), open.end());
  graph.add(Require{std::move(open), complaint}, {}, {});
}

void require_equal(Graph& graph, const Shape& a, const Shape& b, const std::string& complaint) {
  if (a.size() != b.size()) throw Error(complaint);
  std::vector<Sym> conditions;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    conditions.push_back(a[axis] - b[axis]);
    conditions.push_back(b[axis] - a[axis]);
  }
  require(graph, conditions, complaint);
}

Value conform(Value x, const Shape& shape, const std::string& complaint) {
  require_equal(x.graph(), x.shape(), shape, complaint);
  return view(x, shape, axes_of(shape));
}

Sym broadcast_extents(Graph& graph, const Sym& a, const Sym& b, const std::string& complaint) {
  if (a == b || b == 1 || stretches(graph, b, a)) return a;
  if (a == 1 || stretches(graph, a, b)) return b;
  Sym result;
  if (cannot_stretch(graph, a, b)) {
    result = a.complexity() <= b.complexity() ? a : b;
  } else if (may_be_one(a) && may_be_one(b)) {
    result = name_size(graph, "broadcast", b + (a - b) * is_positive(distance(a, 1)));
  } else {
    result = may_be_one(a) ? b : a;
  }
  broadcast_step(graph, a, result, complaint);
  broadcast_step(graph, b, result, complaint);
  return result;
}

Sym broadcast_step(Graph& graph, const Sym& from, const Sym& to, const std::string& complaint) {
  if (from == to) return 1;
  if (from == 1) return 0;
  if (to == 1 || !may_be_one(from) || cannot_stretch(graph, from, to)) {
    require_equal(graph, {from}, {to}, complaint);
    return 1;
  }
  if (!stretches(graph, from, to)) {
    require(graph, {-min(distance(from, to), distance(from, 1))}, complaint);
    record_stretch(graph, from, to);
  }
  return is_positive(from - 1);
}

}  // namespace ferrule
