#include "passes/passes.hpp"

namespace ferrule {
namespace {

struct Pass {
  std::string_view name;
  std::function<Graph(const Graph&)> run;
};

std::vector<Pass> passes(DType left_type) {
  return {
      {"simplify", simplify},
      {"multiply-integers",
       [=](const Graph& graph) { return multiply_integers(graph, left_type); }},
      {"fold-constants", fold_constants},
      {"simplify", simplify},
      {"eliminate-common-nodes", eliminate_common_nodes},
      {"choose-layouts", choose_layouts},
      {"fold-scales", fold_scales},
      {"defer-normalisation", defer_normalisation},
      {"simplify", simplify},
      {"fold-constants", fold_constants},
      {"eliminate-common-nodes", eliminate_common_nodes},
      {"split-reductions", split_reductions},
      {"optimize-regions", [=](const Graph& graph) { return optimize_regions(graph, left_type); }},
  };
}

}  // namespace

Graph optimize(Graph graph, const PassObserver& observe, DType left_type) {
  for (const Pass& pass : passes(left_type)) {
    graph = pass.run(graph);
    if (observe) observe(pass.name, graph);
  }
  return graph;
}

}  // namespace ferrule
