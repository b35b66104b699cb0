// From placed graphs to kernel calls: fuses and compiles each graph and its regions, and packs
// the weights as the kernels read them.
#pragma once

#include <span>
#include <vector>

#include "driver/kernels.hpp"
#include "emit/scheduled_graph.hpp"

namespace ferrule {

/// The results refer to the graphs, which lose the contents of the weights that are only read
/// packed.
std::vector<ScheduledGraph> schedule_graphs(std::span<PlacedGraph> graphs, KernelSet& kernels,
                                            const CompileOptions& options, Dump& dump);

}  // namespace ferrule
