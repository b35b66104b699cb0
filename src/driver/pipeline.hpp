// The compiler from the graph IR down.
#pragma once

#include "driver/backends.hpp"
#include "driver/dump.hpp"
#include "emit/bytecode/module.hpp"
#include "emit/linked_weights.hpp"
#include "emit/scheduled_graph.hpp"
#include "ferrule/compiler.hpp"
#include "graph/graph.hpp"
#include "support/dot_product.hpp"

namespace ferrule {

/// Runs the passes, and verifies the graph before and after each.
Graph prepare_graph(Graph graph, LeftTypes left_types, const CompileOptions& options, Dump& dump);

using FunctionWriter = std::function<void(bytecode::Module&, std::span<const ScheduledGraph>)>;

/// Compiles the kernels of placed graphs, and packages them with the functions that call them.
CompiledModel compile_bytecode(std::vector<PlacedGraph> graphs, const Target& target,
                               const CompileOptions& options, Dump& dump,
                               const FunctionWriter& write_functions,
                               const ExternalParts& external = {});

/// Compiles for `target`, whatever `options.target` says. The options that concern the importer are
/// not used. `external` defines what the graph's Externs call.
CompiledModel compile_graph(Graph graph, const Target& target, const CompileOptions& options,
                            const ExternalParts& external = {}, WeightUse use = WeightUse::Keep);

/// The same for the targets that find_levels gives. `external` is for the lowest, and serves all.
CompiledModel compile_levels(Graph graph, std::span<const Target> targets,
                             const CompileOptions& options, const ExternalParts& external,
                             WeightUse use);

}  // namespace ferrule
