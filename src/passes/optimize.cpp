#include "passes/passes.hpp"

namespace ferrule {
namespace {

struct Pass {
  std::string_view name;
  std::function<Graph(Graph)> run;  ///< It owns the graph, so it can let go of weights early.
};

Graph run_passes(Graph graph, const PassObserver& observe, LeftTypes left_types,
                 FoldingBudget& budget) {
  const auto fold = [&](Graph given) { return fold_constants(std::move(given), budget); };
  const auto optimize_one = [&](Graph region) {
    return run_passes(std::move(region), {}, left_types, budget);
  };
  const std::vector<Pass> passes{
      {"simplify", simplify},
      {"multiply-integers",
       [&](const Graph& given) { return multiply_integers(given, left_types); }},
      {"fold-constants", fold},
      {"simplify", simplify},
      {"eliminate-common-nodes", eliminate_common_nodes},
      {"choose-layouts", choose_layouts},
      {"fold-scales", fold_scales},
      {"defer-normalisation", defer_normalisation},
      {"simplify", simplify},
      {"fold-constants", fold},
      {"eliminate-common-nodes", eliminate_common_nodes},
      {"widen-for-each-user", widen_for_each_user},
      {"split-reductions", split_reductions},
      {"optimize-regions",
       [&](const Graph& given) { return optimize_regions(given, optimize_one); }},
  };
  for (const Pass& pass : passes) {
    graph = pass.run(std::move(graph));
    if (observe) observe(pass.name, graph);
  }
  return graph;
}

}  // namespace

Graph optimize(Graph graph, const PassObserver& observe, LeftTypes left_types) {
  FoldingBudget budget(graph);
  return run_passes(std::move(graph), observe, left_types, budget);
}

}  // namespace ferrule
