// What is asked of the graph that any importer gives.
#pragma once

#include <utility>

#include "graph/verify.hpp"
#include "passes/passes.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace ferrule::fuzz {

/// It keeps the IR's rules, and still does after the passes, which may refuse what they fold.
template <class Import>
void test_import(const Import& import) {
  std::optional<Graph> graph = unless_refused(import);
  if (!graph) return;
  verify(*graph);
  // The passes would take most of the time on a larger one, and have random graphs of their own.
  if (graph->size() > 32) return;
  const auto optimised = unless_refused([&] { return optimize(std::move(*graph)); });
  if (optimised) verify(*optimised);
}

}  // namespace ferrule::fuzz
