#include "driver/calls.hpp"

#include <algorithm>
#include <map>

#include "graph/release.hpp"
#include "loops/lower.hpp"
#include "loops/lower_extern.hpp"
#include "support/parallel.hpp"

namespace ferrule {
namespace {

class CallScheduler {
 public:
  CallScheduler(KernelSet& kernels, Dump& dump) : kernels_(kernels), dump_(dump) {}

  /// Finds the steps. Their calls have no arguments yet, since a schedule decides those.
  void add(const Graph& graph, const Devices& devices, ScheduledGraph& result) {
    const Fusion fusion = fuse(graph);
    dump_.step("fused", [&] { return to_string(graph, fusion); });
    result.graph = &graph;
    result.devices = &devices;
    result.steps.resize(fusion.groups.size());
    for (size_t i = 0; i < fusion.groups.size(); ++i) {
      ScheduledGraph::Step& step = result.steps[i];
      step.node = fusion.groups[i].front();
      const std::vector<Subgraph> regions = regions_of(graph[step.node]);
      step.regions.resize(regions.size());
      for (size_t k = 0; k < regions.size(); ++k)
        add(*regions[k], devices.of_region(step.node, k), step.regions[k]);
      if (is_control(graph[step.node]) || is_reshape(graph, step.node)) continue;
      if (graph[step.node].is<Yield>()) {
        // Bytecode checks the sizes of the nodes up to a step's own.
        step.node = fusion.groups[i].back();
        step.call = call_extern(graph, fusion.groups[i]);
        continue;
      }
      LoweredGroup group = lower(graph, fusion, fusion.groups[i]);
      step.call = {.kernel = kernels_.add(group.kernel, devices[step.node] != kDLCPU),
                   .sources = group.sources};
      pending_.push_back({&graph, std::move(group), &*step.call});
    }
  }

  void bind_arguments() {
    kernels_.generate();
    for (const Pending& pending : pending_) bind_arguments(pending);
  }

  /// A weight is held twice while it is packed, so only so many bytes are packed at once.
  void pack_weights(const CompileOptions& options) {
    constexpr size_t kBatchBytes = 256 << 20;
    for (size_t first = 0, end = 0; first < packings_.size(); first = end) {
      for (size_t bytes = 0; end < packings_.size() && bytes < kBatchBytes; ++end)
        bytes += packings_[end].source.bytes().size();
      const auto pack_one = [&](size_t index) {
        Packing& packing = packings_[first + index];
        const Array packed = pack(std::move(packing.source), packing.steps);
        for (const auto& [call, position] : packing.uses) call->inputs[position] = packed;
      };
      parallel_for(end - first, pack_one, [&](size_t done) {
        if (options.progress) options.progress({"packing weights", first + done, packings_.size()});
      });
    }
  }

 private:
  struct Pending {
    const Graph* graph;
    LoweredGroup group;
    KernelCall* call;
  };

  struct Packing {
    Array source;
    std::vector<PackingStep> steps;
    std::vector<std::pair<KernelCall*, size_t>> uses;  ///< With a position among the inputs.
  };

  KernelCall call_extern(const Graph& graph, const std::vector<NodeId>& yields) {
    const Node& node = graph[graph[yields.front()].operands[0]];
    if (is_copy(node)) return {std::nullopt, {node.operands[0]}, yields, {}, node.sources};
    const ExternalFunction& function = *node.as<Extern>()->function;
    const LoweredExtern lowered = lower_extern(graph, yields);
    KernelCall call{
        .kernel = kernels_.add(lowered, function), .outputs = yields, .sources = node.sources};
    call.inputs.assign(lowered.sizes.begin(), lowered.sizes.end());
    call.inputs.insert(call.inputs.end(), node.operands.begin(), node.operands.end());
    call.inputs.insert(call.inputs.end(), function.constants.begin(), function.constants.end());
    return call;
  }

  /// Weights that several calls pack alike are stored once.
  Packing& packing_of(const Array& source, const std::vector<PackingStep>& steps) {
    std::vector<size_t>& earlier = packings_of_[source.bytes().data()];
    for (const size_t index : earlier) {
      Packing& packing = packings_[index];
      if (packing.source.shape() == source.shape() && packing.steps == steps) return packing;
    }
    earlier.push_back(packings_.size());
    return packings_.emplace_back(Packing{source, steps});
  }

  static TensorType in_graph_sizes(TensorType type, const LoweredGroup& group) {
    for (Sym& extent : type.shape) {
      int number = 0;
      while (!extent.is_constant() && extent != kernel_size(number)) ++number;
      if (!extent.is_constant()) extent = group.sizes.at(number);
    }
    return type;
  }

  void bind_arguments(const Pending& pending) {
    const Kernel& kernel = pending.group.kernel;
    const std::vector<NodeId>& nodes = pending.group.nodes;
    KernelCall& call = *pending.call;
    const Schedule& schedule = kernels_.schedule(call.kernel.value());
    std::vector<std::pair<int, int>> activations;  // Positions among the inputs, and buffers.
    for (const int buffer : schedule.function.arguments) {
      const TensorType& type = schedule.function.buffers[buffer].type;
      const auto packed = std::ranges::find(schedule.packed_weights, buffer, &PackedWeight::buffer);
      if (packed != schedule.packed_weights.end()) {
        const Array& source = (*pending.graph)[nodes[packed->source]].as<Constant>()->value;
        packing_of(source, packed->steps).uses.emplace_back(&call, call.inputs.size());
        call.inputs.emplace_back(KernelCall::Sizes());  // Until it is packed.
      } else if (buffer >= nodes.size()) {
        call.inputs.emplace_back(in_graph_sizes(type, pending.group));
      } else if (kernel.buffers[buffer].role != Buffer::Role::Output) {
        if (kernel.buffers[buffer].role == Buffer::Role::Input)
          activations.emplace_back(call.inputs.size(), buffer);
        call.inputs.emplace_back(nodes[buffer]);
      } else {
        for (const auto& [position, input] : activations) {
          if (schedule.in_place.contains({input, buffer}))
            call.in_place.push_back({position, static_cast<int>(call.outputs.size())});
        }
        call.outputs.push_back(nodes[buffer]);
      }
    }
  }

  KernelSet& kernels_;
  Dump& dump_;
  std::vector<Pending> pending_;
  std::vector<Packing> packings_;
  std::map<const std::byte*, std::vector<size_t>> packings_of_;
};

/// For each node, whether the program reads it as it is, and not only packed.
std::vector<bool> read_unpacked(const ScheduledGraph& scheduled) {
  const Graph& graph = *scheduled.graph;
  std::vector<bool> is_read(graph.size());
  for (const Graph::Output& output : graph.outputs()) is_read[output.node] = true;
  for (const ScheduledGraph::Step& step : scheduled.steps) {
    for (const NodeId id : nodes_read(graph, step)) is_read[id] = true;
  }
  return is_read;
}

}  // namespace

std::vector<ScheduledGraph> schedule_graphs(std::span<PlacedGraph> graphs, KernelSet& kernels,
                                            const CompileOptions& options, Dump& dump) {
  std::vector<ScheduledGraph> results(graphs.size());
  CallScheduler scheduler(kernels, dump);
  for (size_t i = 0; i < graphs.size(); ++i)
    scheduler.add(graphs[i].graph, graphs[i].devices, results[i]);
  scheduler.bind_arguments();
  for (size_t i = 0; i < graphs.size(); ++i) {
    const std::vector<bool> is_read = read_unpacked(results[i]);
    release_constants(graphs[i].graph, [&](NodeId id) { return !is_read[id]; });
  }
  scheduler.pack_weights(options);
  return results;
}

}  // namespace ferrule
