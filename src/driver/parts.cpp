#include "driver/parts.hpp"

#include <algorithm>
#include <span>

#include "emit/graph_module.hpp"
#include "emit/package.hpp"

namespace ferrule {
namespace {

CompiledFunction describe(std::string symbol, std::string loops,
                          const formats::Metadata::Cost& cost) {
  return {.symbol = std::move(symbol),
          .loops = std::move(loops),
          .flops = cost.flops,
          .io_bytes = cost.io_bytes,
          .constant_bytes = cost.constant_bytes,
          .workspace_bytes = cost.shared_workspace_bytes + cost.thread_workspace_bytes};
}

}  // namespace

void check_format(Format format, const Target& target,
                  const std::map<std::string, std::string>& state) {
  if (format == Format::C) fail("C is compiled from the source model, not from machine code");
  if (format != Format::Object && target.architecture == Architecture::CortexM)
    fail("{} cannot load a shared library, so its code is written only as an object", target.name);
  if (format == Format::Object && target.gpu)
    fail("the C runtime has no GPU, so {} cannot be compiled to an object", target.name);
  if (format == Format::Object && !state.empty())
    fail("--state does not apply to an object, since the C runtime has no instances");
}

CompiledModel GraphLinker::link(Format format, bool links_params, WeightUse use) const {
  check_format(format, target, state);
  return package(program, objects, target, format, name, state, links_params, imports, use);
}

std::shared_ptr<const GraphParts> describe_parts(std::shared_ptr<const GraphLinker> linker,
                                                 const KernelSet& kernels) {
  const GraphModule module = generate_graph(linker->program, linker->name);
  const formats::Metadata& metadata = module.metadata;
  GraphParts parts{describe("__tvm_main__", "", metadata.cost)};
  uint64_t scratch = 0;
  for (const formats::Metadata::Kernel& kernel : metadata.kernels) {
    const auto number = static_cast<int>(parts.kernels.size());
    parts.kernels.push_back(describe(kernel.symbol, kernels.listing(number), kernel.cost));
    scratch = std::max(scratch, parts.kernels.back().workspace_bytes);
  }
  parts.main.workspace_bytes = metadata.arena_bytes + scratch;

  const formats::Graph& graph = module.graph;
  for (const size_t node : std::span(graph.arg_nodes).last(module.params.size()))
    parts.storage_ids[graph.nodes[node].name] = graph.entries[graph.node_row_ptr[node]].storage_id;

  parts.package = [linker = std::move(linker)](Format format, bool links_params) {
    return linker->link(format, links_params);
  };
  return std::make_shared<const GraphParts>(std::move(parts));
}

}  // namespace ferrule
