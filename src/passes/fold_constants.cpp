#include <algorithm>
#include <unordered_map>

#include "graph/evaluate.hpp"
#include "passes/decoded_weights.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace ferrule {
namespace {

/// Folding a node may leave this many elements, whatever its sources are. Past that, it must be in
/// proportion to the largest constant that it comes from.
constexpr int64_t kFreeElements = 1 << 16;

int64_t size_of(const Node& node) { return product(node.type.shape).value(); }

/// For each node that can be computed now, the size of the largest constant that it comes from.
std::vector<std::optional<int64_t>> source_sizes(const Graph& graph) {
  std::vector<std::optional<int64_t>> sizes(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) sizes[id] = constant_source_size(graph, id, sizes);
  return sizes;
}

/// A view may be stored if it repeats nothing, and its operand is not too large to store.
bool is_view_worth_storing(int64_t size, const Node& operand, int64_t source_size) {
  return size <= size_of(operand) &&
         (operand.is<Concat>() || size <= std::max(kFreeElements, source_size));
}

/// Literals and broadcasts cost nothing at run time, and would only take space as constants.
bool is_worth_storing(const Graph& graph, const Node& node, int64_t source_size) {
  if (const auto* map = node.as<Map>(); map != nullptr && map->body.as<Scalar>() != nullptr)
    return false;
  if (node.is<View>())
    return is_view_worth_storing(size_of(node), graph[node.operands[0]], source_size);
  if (node.is<Concat>())
    return size_of(node) <= std::max(kFreeElements, source_size * kStepsPerSourceElement);
  return size_of(node) <= std::max(kFreeElements, source_size);
}

/// A view that both rearranges and broadcasts is too large to store, and would read its constant
/// out of order on every run. As two views, the first is stored.
Value split_broadcast(const Rewrite& step, const Access& access, int64_t source_size) {
  const Shape& shape = step.node.type.shape;
  const Value source = step.operands[0];
  std::vector<int> varying = identity_order(shape.size());
  std::erase_if(varying,
                [&](int axis) { return !access.depends_on(Sym::axis(axis, shape[axis])); });
  const AxisChoice core(shape, varying);
  const Indices indices = substitute(access.indices, axes_to(core.indices));
  if (!access.guards.empty() || !is_static(core.shape) || product(core.shape) == product(shape) ||
      !is_view_worth_storing(product(core.shape).value(), source.node(), source_size))
    return step.keep();
  const Sym offset = flatten(indices, source.shape());
  const auto is_free = [](const Atom& leaf) { return !leaf.is_index(); };
  if (any_leaf(offset, is_free) ||
      (offset - flatten(axes_of(core.shape), core.shape)).is_constant())
    return step.keep();
  return view(view(source, core.shape, indices), shape, select_items(axes_of(shape), varying));
}

Graph split_broadcasts(const Graph& graph) {
  const std::vector<std::optional<int64_t>> sizes = source_sizes(graph);
  return rewrite(graph, [&](const Rewrite& step) {
    const auto* rule = step.node.as<View>();
    if (rule == nullptr) return step.keep();
    const std::optional<int64_t> size = sizes[step.node.operands[0]];
    return size ? split_broadcast(step, rule->access, *size) : step.keep();
  });
}

}  // namespace

Graph fold_constants(const Graph& original) {
  const Graph graph = split_broadcasts(original);
  const std::vector<std::optional<int64_t>> sizes = source_sizes(graph);

  // Working back from the outputs, a node that is needed at run time is either stored, or needs its
  // operands in turn. `readers` counts what will read a node's value here.
  std::vector<bool> needed(graph.size());
  std::vector<bool> stored(graph.size());
  std::vector<int> readers(graph.size());
  for (const Graph::Output& output : graph.outputs()) needed[output.node] = true;
  const std::vector<bool> live = live_nodes(graph);
  const std::vector<bool> decoded = find_decoded_weights(graph);
  for (NodeId id = graph.size(); id-- > 0;) {
    const std::optional<int64_t> size = sizes[id];
    needed[id] = needed[id] || (live[id] && is_control(graph[id]));
    stored[id] = needed[id] && size && !decoded[id] && is_worth_storing(graph, graph[id], *size);
    readers[id] += stored[id] ? 1 : 0;
    for (const NodeId operand : graph[id].operands) {
      needed[operand] = needed[operand] || (needed[id] && !stored[id]);
      readers[operand] += readers[id] > 0 ? 1 : 0;
    }
  }

  std::unordered_map<NodeId, Array> values;
  const auto take = [&](NodeId id) {
    Array value = values.at(id);
    if (--readers[id] == 0) values.erase(id);
    return value;
  };
  const Graph folded = rewrite(graph, [&](const Rewrite& step) {
    if (readers[step.id] > 0) {
      std::vector<Array> operands;
      for (const NodeId operand : step.node.operands) operands.push_back(take(operand));
      values.emplace(step.id, evaluate_constant(graph, step.id, operands));
    }
    return stored[step.id] ? constant(step.graph, take(step.id)) : step.keep();
  });
  // The constants that were folded away are dead now, and this lets go of their memory.
  return rewrite(folded, &Rewrite::keep);
}

}  // namespace ferrule
