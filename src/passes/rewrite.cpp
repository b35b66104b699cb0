#include "passes/rewrite.hpp"

#include <algorithm>

namespace ferrule {
namespace {

/// Reshapes and transposes that don't cancel make indices that double in size with each pair. Past
/// this many atoms, a copy costs less than the arithmetic.
constexpr size_t kMaxViewComplexity = 96;

/// The same goes for divisions within divisions, which are also slow to simplify.
constexpr int kMaxViewDepth = 3;

int depth_of(const Sym& value) {
  int depth = 0;
  for (const Term& term : value.terms()) {
    for (const AtomRef& atom : term.factors) {
      if (atom->kind == Atom::Kind::Div || atom->kind == Atom::Kind::Mod)
        depth = std::max(depth, depth_of(atom->left) + 1);
    }
  }
  return depth;
}

size_t complexity_of(const Access& access) {
  size_t total = 0;
  for (const Sym& value : joined(access.indices, access.guards)) total += value.complexity();
  return total;
}

/// The same element, spelt by its row-major position if that is simpler, as after two reshapes.
Access respelled(Access access, const Shape& source) {
  const Sym position = flatten(access.indices, source);
  // Dividing a long position is slow, and gives nothing short.
  if (position.complexity() > kMaxViewComplexity) return access;
  Access other{unflatten(position, source), access.guards};
  return complexity_of(other) < complexity_of(access) ? other : access;
}

/// Two views as one, if that is simple enough.
std::optional<Access> composition(const Access& outer, const Access& inner, const Shape& source) {
  // Indices that are this long on both sides don't cancel, and take long to show it.
  if (complexity_of(outer) * complexity_of(inner) > kMaxViewComplexity * kMaxViewComplexity / 4)
    return std::nullopt;
  const Access both = respelled(inner.substituted(axes_to(outer.indices)), source);
  Access composed{both.indices, joined(outer.guards, both.guards)};
  const auto is_deep = [](const Sym& index) { return depth_of(index) > kMaxViewDepth; };
  if (complexity_of(composed) > kMaxViewComplexity ||
      std::ranges::any_of(composed.indices, is_deep))
    return std::nullopt;
  return composed;
}

/// `rule` sees the inputs and the live nodes.
Graph rebuild(const Graph& graph, const std::function<Value(const Rewrite&)>& rule) {
  Graph result = graph.nested();
  const std::vector<bool> live = live_nodes(graph);
  std::vector<Value> replacements(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!live[id] && !node.is<Input>()) continue;
    result.set_sources(node.sources);
    replacements[id] = rule({result, id, node, select_items(replacements, node.operands)});
    FERRULE_ASSERT(!live[id] || replacements[id].type() == node.type);
  }
  for (const Graph::Output& output : graph.outputs())
    result.add_output(output.name, replacements[output.node]);
  return result;
}

}  // namespace

Graph rewrite(const Graph& graph, const std::function<Value(const Rewrite&)>& rule) {
  return rebuild(
      graph, [&](const Rewrite& step) { return step.node.is<Input>() ? step.keep() : rule(step); });
}

Graph rewrite_inputs(const Graph& graph,
                     const std::function<Value(const Rewrite&, size_t position)>& rule) {
  size_t position = 0;
  return rebuild(graph, [&](const Rewrite& step) {
    return step.node.is<Input>() ? rule(step, position++) : step.keep();
  });
}

Value composed_view(Value x, const Shape& shape, const Access& access, Scalar fill) {
  const auto never_holds = [](const Sym& guard) { return guard.highest() < 0; };
  if (is_empty(shape) || is_empty(x.shape()) || std::ranges::any_of(access.guards, never_holds)) {
    return generate(x.graph(), shape, fill);
  }
  if (is_generator(x.node())) {
    const Expr body = substitute(x.node().as<Map>()->body, axes_to(access.indices));
    if (access.guards.empty() || body == fill) return generate(x.graph(), shape, body);
  }
  if (const auto* inner = x.node().as<View>()) {
    const bool one_fill =
        access.guards.empty() || inner->access.guards.empty() || inner->fill == fill;
    const std::optional<Access> composed = composition(access, inner->access, x.operand(0).shape());
    if (one_fill && composed) {
      const Scalar outside = access.guards.empty() ? inner->fill : fill;
      if (std::ranges::any_of(composed->guards, never_holds))
        return generate(x.graph(), shape, outside);
      return view(x.operand(0), shape, *composed, outside);
    }
  }
  return view(x, shape, access, fill);
}

Value composed_view(Value x, const Shape& shape, const Indices& indices) {
  return composed_view(x, shape, Access{indices, {}}, Scalar::integer(x.dtype(), 0));
}

Value reindexed_map(Graph& graph, const Map& map, const std::vector<Value>& operands,
                    const Shape& shape, const Indices& indices) {
  std::vector<Value> views;
  views.reserve(operands.size());
  for (const Value operand : operands) views.push_back(composed_view(operand, shape, indices));
  return graph.add(Map{substitute(map.body, axes_to(indices))}, views, {map.body.dtype(), shape});
}

Value concat_in_tree(std::vector<Value> parts, int axis, ptrdiff_t most) {
  while (std::ssize(parts) > most) {
    std::vector<Value> groups;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto last = first + std::min(most, parts.end() - first);
      groups.push_back(concat({first, last}, axis));
      first = last;
    }
    parts = std::move(groups);
  }
  return concat(parts, axis);
}

std::vector<int> axes_read_by(const Access& access, const Shape& shape) {
  std::vector<int> axes = identity_order(shape.size());
  std::erase_if(axes, [&](int axis) { return !access.depends_on(Sym::axis(axis, shape[axis])); });
  return axes;
}

AxisChoice::AxisChoice(const Shape& original, const std::vector<int>& axes)
    : original_shape(original),
      axes(axes),
      shape(select_items(original, axes)),
      indices(original.size()) {
  for (int position = 0; position < axes.size(); ++position)
    indices[axes[position]] = Sym::axis(position, shape[position]);
}

Value AxisChoice::restore(Value chosen) const {
  return composed_view(chosen, original_shape, select_items(axes_of(original_shape), axes));
}

}  // namespace ferrule
