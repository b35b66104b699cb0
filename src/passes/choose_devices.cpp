#include "passes/choose_devices.hpp"

#include <algorithm>

namespace ferrule {
namespace {

using Cost = CutProblem::Cost;

constexpr Site kGpu = CutProblem::kSource;
constexpr Site kHost = CutProblem::kSink;

/// The host finishes this much work before a GPU can start it.
constexpr int64_t kFewPoints = 64;

/// A copy inside a loop counts as this many outside it, up to a limit that keeps sums in range.
constexpr int64_t kTurns = 1024;
constexpr int64_t kMostTurns = kTurns * kTurns * kTurns;
constexpr int64_t kMostElements = int64_t{1} << 36;

// The terms of a cost are: lists that would cross, which none can; copies; those among them that
// are made wherever the caller's tensors are; and bytes.
constexpr Cost kForbidden{1, 0, 0, 0};
constexpr Cost kCallersCopy{0, 1, 0, 0};

int64_t elements_of(const TensorType& type) {
  return type.is_tensor() ? std::min(estimate(product(type.shape)), kMostElements) : kMostElements;
}

Cost cost_of_copy(const TensorType& type, int64_t turns) {
  if (type.container != Container::None) return kForbidden;
  return {0, turns, turns, elements_of(type) * size_of(type.dtype)};
}

/// Whether a node takes at most `points` steps, whatever the free sizes are.
bool is_within(const Node& node, int64_t points) {
  const Shape domain = domain_of(node);
  return node.type.is_tensor() && is_static(domain) &&
         std::ranges::all_of(domain, [&](const Sym& extent) { return extent.value() <= points; }) &&
         product(domain).value() <= points;
}

bool only_moves_elements(const Node& node) {
  return node.is<View>() || node.is<Concat>() || node.is<Gather>() || node.is<Overwrite>();
}

/// For each node, whether it is small, and leads to a size by way of others that are.
std::vector<bool> find_shape_arithmetic(const Graph& graph) {
  std::vector<bool> leads_to_size(graph.size());
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    leads_to_size[id] = leads_to_size[id] && is_within(node, kFewPoints);
    if (!leads_to_size[id] && !node.is<ReadSizes>()) continue;
    for (const NodeId operand : node.operands) leads_to_size[operand] = true;
  }
  return leads_to_size;
}

/// What a graph is given by the node that holds it, or by its caller.
struct Setting {
  std::vector<Site> inputs;  ///< Of the first inputs. The rest are captured.
  std::vector<Site> outputs;
  int64_t turns = 1;
  const Overrides::Rule* rule = nullptr;
};

/// Adds the sites of one graph to the problem, and a net for each value that it defines.
class Surveyor {
 public:
  Surveyor(CutProblem& problem, const Overrides& overrides, const Graph& graph, Setting setting)
      : problem_(problem),
        overrides_(overrides),
        graph_(graph),
        setting_(std::move(setting)),
        is_shape_arithmetic_(find_shape_arithmetic(graph)),
        is_from_data_(graph.size()),
        sites_{std::vector(graph.size(), kHost), std::vector<std::vector<Site>>(graph.size()),
               std::vector<bool>(graph.size()), setting_.outputs} {}

  Sites run() && {
    for (size_t i = 0; i < setting_.inputs.size(); ++i)
      sites_.homes[graph_.inputs()[i]] = setting_.inputs[i];
    const std::vector<bool> live = live_nodes(graph_);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (live[id]) visit(id);
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i)
      sites_.readers[graph_.outputs()[i].node].push_back(sites_.outputs.at(i));

    for (size_t i = 0; i < setting_.inputs.size(); ++i) add_net(graph_.inputs()[i]);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!graph_[id].is<Input>() && !sites_.is_repeatable[id]) add_net(id);
    }
    return std::move(sites_);
  }

 private:
  void add_net(NodeId id) {
    if (sites_.readers[id].empty()) return;
    problem_.add_net(joined({sites_.homes[id]}, sites_.readers[id]),
                     cost_of_copy(graph_[id].type, setting_.turns));
  }

  void visit(NodeId id) {
    const Node& node = graph_[id];
    is_from_data_[id] = node.is<Input>() || node.is<Result>() ||
                        std::ranges::any_of(node.operands, [&](NodeId operand) {
                          return static_cast<bool>(is_from_data_[operand]);
                        });
    sites_.is_repeatable[id] = node.is<Constant>() || is_generator(node) ||
                               (node.is<View>() && sites_.is_repeatable[node.operands[0]]);
    // The machine reads a list's tag wherever its items are, and an Extern's outputs are the
    // host's.
    if (node.is<Input>() || sites_.is_repeatable[id] || node.is<Yield>() ||
        node.primitive == Primitive(List::IsEmpty))
      return;
    if (node.is<If>() || node.is<Loop>()) return visit_regions(id);
    if (const auto* result = node.as<Result>()) {
      sites_.homes[id] = results_.at(node.operands[0]).at(result->position);
      return;
    }
    sites_.homes[id] = site_of(id);
    for (const NodeId operand : node.operands) sites_.readers[operand].push_back(sites_.homes[id]);
  }

  Site site_of(NodeId id) {
    const Node& node = graph_[id];
    if (node.is<Allocate>() || node.is<List>()) return problem_.add_vertex();
    if (is_control(node)) return kHost;
    const Overrides::Rule* rule = overrides_.find(node, setting_.rule);
    if (node.is<Sort>() || node.is<Extern>()) {
      if (rule != nullptr && rule->is_gpu && std::ranges::count(node.sources, rule->pattern) > 0) {
        fail("node '{}' cannot be placed on the GPU, since {} only on the CPU", rule->pattern,
             node.is<Sort>() ? "it sorts, which is done" : "it is external code, which runs");
      }
      return kHost;
    }
    const bool is_small =
        is_shape_arithmetic_[id] || is_within(node, is_float(node.type.dtype) ? 1 : kFewPoints);
    if (rule != nullptr && (is_from_data_[id] || !is_small || !rule->is_gpu))
      return rule->is_gpu ? kGpu : kHost;
    return is_small || only_moves_elements(node) ? problem_.add_vertex(is_from_data_[id]) : kGpu;
  }

  /// What a region captures is read where the region reads it, but crosses out here, and so only
  /// once for all the turns of a loop.
  void visit_regions(NodeId id) {
    const Node& node = graph_[id];
    const auto* loop = node.as<Loop>();
    size_t count = 0;
    for (const Subgraph& region : regions_of(node))
      count = std::max(count, region->outputs().size() - (loop != nullptr ? 1 : 0));
    std::vector<Site>& results = results_[id];
    while (results.size() < count) results.push_back(problem_.add_vertex());

    Setting inner{{}, results, setting_.turns, overrides_.find(node, setting_.rule)};
    if (loop != nullptr) {
      inner.inputs = results;
      inner.outputs = joined({kHost}, results);
      inner.turns = std::min(setting_.turns * kTurns, kMostTurns);
    }
    const std::vector<Site> passed = joined({kHost}, inner.inputs);
    for (size_t i = 0; i < passed.size(); ++i)
      sites_.readers[node.operands[i]].push_back(passed[i]);
    for (const Subgraph& region : regions_of(node)) {
      const Sites& inside =
          sites_.regions[id].emplace_back(Surveyor(problem_, overrides_, *region, inner).run());
      for (size_t i = passed.size(); i < node.operands.size(); ++i) {
        std::vector<Site>& readers = sites_.readers[node.operands[i]];
        readers = joined(std::move(readers), inside.readers[region->inputs()[i - 1]]);
      }
    }
  }

  CutProblem& problem_;
  const Overrides& overrides_;
  const Graph& graph_;
  Setting setting_;
  std::vector<bool> is_shape_arithmetic_;
  std::vector<bool> is_from_data_;  ///< As opposed to sizes and constants alone.
  std::map<NodeId, std::vector<Site>> results_;
  Sites sites_;
};

/// Callers are taken to hold large tensors on the GPU, and small ones and lists on either side.
Site add_port(CutProblem& problem, const TensorType& type) {
  const Site site = problem.add_vertex();
  if (type.container == Container::None && elements_of(type) > kFewPoints)
    problem.add_net({kGpu, site}, kCallersCopy);
  return site;
}

Setting add_ports(CutProblem& problem, const Graph& graph, const PlacementRules& rules) {
  Setting setting;
  std::map<size_t, Site> kept;  // By the output.
  for (const auto& [input, output] : rules.state) {
    if (!kept.contains(output)) kept[output] = problem.add_vertex();
  }
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    if (const auto pair = rules.state.find(i); pair != rules.state.end()) {
      setting.inputs.push_back(kept.at(pair->second));
    } else {
      setting.inputs.push_back(
          rules.host_inputs.contains(i) ? kHost : add_port(problem, graph[graph.inputs()[i]].type));
    }
  }
  for (const size_t output : rules.host_outputs) kept[output] = kHost;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    setting.outputs.push_back(
        kept.contains(i) ? kept[i] : add_port(problem, graph[graph.outputs()[i].node].type));
  }
  return setting;
}

}  // namespace

DeviceChoice choose_devices(const Graph& graph, const PlacementRules& rules) {
  CutProblem problem;
  Sites sites = Surveyor(problem, rules.overrides, graph, add_ports(problem, graph, rules)).run();
  return {std::move(sites), std::move(problem).solve()};
}

}  // namespace ferrule
