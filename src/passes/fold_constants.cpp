// Plans which nodes become constants, within the budget, and then evaluates them in order. Each
// weight is let go after its last reader, so the graph is never held twice.
#include <algorithm>
#include <unordered_map>

#include "graph/evaluate.hpp"
#include "graph/release.hpp"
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
  if (literal_of(node) != nullptr) return false;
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
  const std::vector<int> varying = axes_read_by(access, shape);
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

/// Working back from the outputs, a node that is needed at run time is either stored, or needs its
/// operands in turn.
struct Plan {
  Plan(const Graph& graph, std::span<const std::optional<int64_t>> sizes)
      : needed(graph.size()), stored(graph.size()), readers(graph.size()) {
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
  }

  std::vector<bool> needed;
  std::vector<bool> stored;
  std::vector<int> readers;  ///< How many will read the node's value here.
};

/// What the budget does not cover is left to the run, with all that comes from it.
Plan plan_within(const Graph& graph, FoldingBudget& budget) {
  std::vector<std::optional<int64_t>> sizes = source_sizes(graph);
  const Plan wanted(graph, sizes);
  std::vector<bool> is_left(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (wanted.readers[id] == 0 || node.is<Constant>()) continue;
    is_left[id] =
        std::ranges::any_of(node.operands, [&](NodeId operand) { return is_left[operand]; }) ||
        !(is_reshape(graph, id) || budget.spend(evaluation_steps(node).value()));
    if (is_left[id]) sizes[id].reset();
  }
  return {graph, sizes};
}

int64_t count_weights(const Graph& graph) {
  int64_t count = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const auto* constant = graph[id].as<Constant>()) count += constant->value.size();
    for (const Subgraph& region : regions_of(graph[id])) count += count_weights(*region);
  }
  return count;
}

}  // namespace

FoldingBudget::FoldingBudget(const Graph& model)
    : steps_((int64_t{1} << 24) + 2 * kStepsPerSourceElement * count_weights(model)) {}

bool FoldingBudget::spend(int64_t steps) {
  constexpr int64_t kNegligible = 64;  // Such a result is no larger than the node that it replaces.
  if (steps <= kNegligible) return true;
  if (steps > steps_) return false;
  steps_ -= steps;
  return true;
}

Graph fold_constants(Graph graph, FoldingBudget& budget) {
  graph = split_broadcasts(graph);
  Plan plan = plan_within(graph, budget);

  // Only `values` holds a weight that is folded, so it goes as soon as its last reader has run.
  std::unordered_map<NodeId, Array> values;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto* weight = graph[id].as<Constant>();
    if (weight != nullptr && plan.readers[id] > 0) values.emplace(id, weight->value);
  }
  release_constants(graph, [&](NodeId id) { return values.contains(id) && !plan.needed[id]; });
  const auto take = [&](NodeId id) {
    Array value = values.at(id);
    if (--plan.readers[id] == 0) values.erase(id);
    return value;
  };
  const Graph folded = rewrite(graph, [&](const Rewrite& step) {
    if (plan.readers[step.id] > 0 && !step.node.is<Constant>()) {
      std::vector<Array> operands;
      for (const NodeId operand : step.node.operands) operands.push_back(take(operand));
      values.emplace(step.id, evaluate_constant(graph, step.id, operands));
    }
    return plan.stored[step.id] ? constant(step.graph, take(step.id)) : step.keep();
  });
  return rewrite(folded, &Rewrite::keep);  // Without what was folded away.
}

Graph fold_constants(const Graph& graph) {
  FoldingBudget budget(graph);
  return fold_constants(graph, budget);
}

}  // namespace ferrule
