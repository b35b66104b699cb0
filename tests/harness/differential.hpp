// The differential harness: a graph runs through the reference evaluator and through the compiler,
// and the results must agree. Link with ferrule_harness.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/compiler.hpp"
#include "graph/graph.hpp"
#include "support/target.hpp"
#include "tests/harness/reference.hpp"

namespace ferrule::harness {

/// A static graph, and a value for each of its inputs.
struct Case {
  Graph graph;
  std::vector<Array> inputs;
};

/// What goes wrong, if anything, when the case is compiled for `target` and run: on the guarded
/// executor, and as an artifact on the runtime with one and with three threads. The host must have
/// the target's features, unless it is AArch64: that code runs emulated. It and a GPU's run as an
/// artifact alone.
std::optional<std::string> find_fault(const Case& example, const Target& target);

/// Throws Error if the outputs of a graph are not as expected.
void check_outputs(const Graph& graph, const std::vector<Array>& outputs,
                   const std::vector<Expected>& expected);

std::vector<Array> run_artifact(const CompiledModel& artifact, const std::vector<Array>& inputs,
                                int threads);

/// Compiles an artifact and runs it once.
std::vector<Array> compile_and_run(const Case& example, const Target& target);

/// A part of a failing case that still fails, with inputs in place of the nodes that don't matter.
Case shrink(Case example, const std::function<bool(const Case&)>& fails);

/// Targets that the host can run: its own, the baseline, and made-up ones with other vector widths,
/// register counts and caches.
std::vector<Target> runnable_targets();

std::string describe(const Target& target);

}  // namespace ferrule::harness
