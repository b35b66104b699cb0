#include "tests/harness/schedules.hpp"

#include <algorithm>

#include "loops/lower.hpp"
#include "passes/passes.hpp"
#include "schedule/gpu/schedule.hpp"

namespace ferrule::harness {

std::vector<Schedule> schedules_of(const Graph& graph, const Target& target) {
  const Graph optimized = optimize(graph);
  const Fusion fusion = fuse(optimized);
  std::vector<Schedule> schedules;
  for (const std::vector<NodeId>& group : fusion.groups) {
    const Node& node = optimized[group.front()];
    if (is_control(node) || is_external(node) || is_reshape(optimized, group.front())) continue;
    const Kernel kernel = lower(optimized, fusion, group).kernel;
    schedules.push_back(target.gpu && !node.is<Sort>() ? gpu::schedule(kernel, *target.gpu)
                                                       : cpu::schedule(kernel, target));
  }
  return schedules;
}

Convolutions convolutions_of(const Graph& graph, const Target& target) {
  const auto is_convolution = [&](NodeId id) {
    return graph[id].is<Contract>() && slides(graph[id].as<Contract>()->left, graph[id]);
  };
  if (std::ranges::none_of(identity_order(graph.size()), is_convolution))
    return Convolutions::Direct;
  for (const Schedule& schedule : schedules_of(graph, target)) {
    for (const PackedWeight& weight : schedule.packed_weights) {
      if (!weight.steps.front().matrices.empty()) return Convolutions::Winograd;
    }
  }
  return Convolutions::Direct;
}

}  // namespace ferrule::harness
