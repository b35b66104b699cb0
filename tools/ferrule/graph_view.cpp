#include "tools/ferrule/graph_view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "runtime/formats/disassembly.hpp"
#include "tools/ferrule/text.hpp"

namespace ferrule::cli {
namespace {

using formats::Graph;

/// The step that draws each node. Weights have none.
using StepOfNode = std::map<size_t, size_t>;

bool looks_like_a_weight(const std::string& name) {
  return name.starts_with('p') && is_number(name.substr(1));
}

std::vector<size_t> producers_of(const std::vector<Graph::Reference>& references,
                                 const StepOfNode& steps) {
  std::vector<size_t> producers;
  for (const Graph::Reference reference : references) {
    if (steps.contains(reference.node)) producers.push_back(steps.at(reference.node));
  }
  std::ranges::sort(producers);
  producers.erase(std::unique(producers.begin(), producers.end()), producers.end());
  return producers;
}

std::string result_types(const Graph& graph, size_t node) {
  std::vector<std::string> types;
  for (size_t index = 0; index < graph.output_count(node); ++index) {
    types.push_back(graph.entry({node, index}).type.to_text());
  }
  return fmt::format("{}", fmt::join(types, ", "));
}

/// Arguments and results are the caller's memory, and are left out. Storage ids that have no
/// offset in the arena lie side by side after it.
std::vector<Diagram::Block> memory_plan(const Graph& graph, const StepOfNode& steps,
                                        int64_t device) {
  std::vector<formats::Buffer> buffers = formats::find_buffers(graph);
  std::erase_if(buffers, [&](const formats::Buffer& buffer) {
    return graph.entries[buffer.entries.front()].device_type != device ||
           buffer.last_node == graph.nodes.size() || buffer.bytes == 0 ||
           !steps.contains(buffer.first_node) || !steps.contains(buffer.last_node);
  });

  uint64_t end = 0;
  std::map<int64_t, uint64_t> sizes;
  for (const formats::Buffer& buffer : buffers) {
    const Graph::Entry& entry = graph.entries[buffer.entries.front()];
    if (entry.offset == formats::kNoOffset) {
      sizes[entry.storage_id] = std::max(sizes[entry.storage_id], buffer.bytes);
    } else {
      end = std::max(end, entry.offset + buffer.bytes);
    }
  }
  std::map<int64_t, uint64_t> offsets;
  for (const auto& [storage_id, size] : sizes) offsets[storage_id] = std::exchange(end, end + size);

  std::vector<Diagram::Block> blocks;
  for (const formats::Buffer& buffer : buffers) {
    const Graph::Entry& entry = graph.entries[buffer.entries.front()];
    const bool placed = entry.offset != formats::kNoOffset;
    blocks.push_back({placed ? static_cast<uint64_t>(entry.offset) : offsets[entry.storage_id],
                      buffer.bytes, steps.at(buffer.first_node), steps.at(buffer.last_node)});
  }
  return blocks;
}

Diagram::Role role_of(const Graph::Node& call) {
  if (call.function() == formats::kCopy) return Diagram::Role::Copy;
  return call.function() == formats::kNop ? Diagram::Role::Reshape : Diagram::Role::Kernel;
}

}  // namespace

GraphView::GraphView(const Graph& graph, const std::optional<formats::Metadata>& metadata) {
  std::set<int64_t> devices{kDLCPU};
  for (const Graph::Entry& entry : graph.entries) devices.insert(entry.device_type);
  spans_devices = devices.size() > 1;
  const auto name_of = [&](int64_t device) {
    return spans_devices ? formats::device_type_name(static_cast<int32_t>(device)) : "";
  };
  const auto device_of = [&](size_t node) {
    return name_of(graph.output_count(node) > 0 ? graph.entry({node}).device_type
                                                : int64_t{kDLCPU});
  };

  StepOfNode steps;
  for (const size_t node : graph.arg_nodes) {
    formats::Port port{graph.nodes[node].name, graph.entry({node}).type};
    if (metadata ? inputs.size() == metadata->inputs.size() : looks_like_a_weight(port.name)) {
      weights.push_back(port);
      weight_devices.push_back(device_of(node));
      continue;
    }
    if (metadata) port.name = metadata->inputs[inputs.size()].name;
    inputs.push_back(port);
    steps[node] = diagram.steps.size();
    diagram.steps.push_back(
        {Diagram::Role::Input, {port.name}, port.type.to_text(), {}, device_of(node)});
  }

  std::map<size_t, std::vector<std::string>> sources;
  if (metadata) {
    for (const formats::Metadata::Call& call : metadata->calls) sources[call.node] = call.sources;
  }
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Graph::Node& node = graph.nodes[index];
    if (!node.is_call) continue;
    steps[index] = diagram.steps.size();
    if (role_of(node) == Diagram::Role::Copy && spans_devices)
      sources[index] = {"copy from " + name_of(graph.entry(node.inputs.front()).device_type)};
    diagram.steps.push_back(
        {role_of(node), sources[index].empty() ? std::vector{node.name} : sources[index],
         result_types(graph, index), producers_of(node.inputs, steps), device_of(index)});
  }

  for (const Graph::Reference head : graph.heads) {
    const size_t index = outputs.size();
    const bool named = metadata && index < metadata->outputs.size();
    outputs.push_back({named ? metadata->outputs[index].name : fmt::format("output {}", index),
                       graph.entry(head).type});
    diagram.steps.push_back({Diagram::Role::Output,
                             {outputs.back().name},
                             outputs.back().type.to_text(),
                             producers_of({head}, steps),
                             name_of(graph.entry(head).device_type)});
  }
  for (const int64_t device : devices)
    diagram.arenas.push_back({name_of(device), memory_plan(graph, steps, device)});
}

}  // namespace ferrule::cli
