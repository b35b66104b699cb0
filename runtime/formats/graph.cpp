#include "runtime/formats/graph.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_map>

#include "runtime/formats/message.hpp"

namespace ferrule::formats {
namespace {

std::string label(const Graph& graph, size_t node) {
  return text("node ", node, " ('", graph.nodes[node].name, "')");
}

void verify_entries(const Graph& graph) {
  const std::vector<size_t>& rows = graph.node_row_ptr;
  if (rows.size() != graph.nodes.size() + 1 || rows.front() != 0 ||
      rows.back() != graph.entries.size() || !std::ranges::is_sorted(rows)) {
    refuse("node_row_ptr should rise from 0 to ", graph.entries.size(),
           ", the number of tensors, in ", counted(graph.nodes.size(), "step"));
  }
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    const std::string subject = "an output of " + label(graph, node);
    for (size_t id = rows[node]; id < rows[node + 1]; ++id) graph.entries[id].type.verify(subject);
  }
}

/// `reader` is the number of nodes for a head.
void verify_reference(const Graph& graph, Graph::Reference reference, size_t reader) {
  const auto subject = [&] {
    return reader < graph.nodes.size() ? label(graph, reader) : "a head";
  };
  if (reference.node >= graph.nodes.size()) {
    refuse(subject(), " reads node ", reference.node, ", which does not exist");
  }
  if (reference.node >= reader) {
    refuse(subject(), " reads ", label(graph, reference.node), ", which does not come before it");
  }
  if (reference.index >= graph.output_count(reference.node)) {
    refuse(subject(), " reads output ", reference.index, " of ", label(graph, reference.node),
           ", which has ", counted(graph.output_count(reference.node), "output"));
  }
}

void verify_call(const Graph& graph, size_t index) {
  const Graph::Node& node = graph.nodes[index];
  for (const char* key : {"func_name", "num_inputs", "num_outputs", "flatten_data"}) {
    if (node.attribute(key).empty()) refuse(label(graph, index), " has no \"", key, "\"");
  }
  if (node.attribute("num_outputs") != std::to_string(graph.output_count(index))) {
    refuse(label(graph, index), " has num_outputs ", node.attribute("num_outputs"),
           ", but node_row_ptr gives it ", graph.output_count(index));
  }
  for (const Graph::Reference input : node.inputs) verify_reference(graph, input, index);

  if (node.function() != kNop && node.function() != kCopy) return;
  if (node.inputs.size() != 1 || graph.output_count(index) != 1 ||
      graph.entry(node.inputs[0]).type.bytes() != graph.entry({index}).type.bytes()) {
    refuse(label(graph, index), " is a ", node.function(),
           ", so it should have one input and one output of the same size");
  }
  if (node.function() == kNop &&
      graph.entry(node.inputs[0]).storage_id != graph.entry({index}).storage_id) {
    refuse(label(graph, index), " is a __nop, so its input and output should share a storage id");
  }
}

/// Each argument has a storage id of its own, which nothing writes to.
void verify_arguments(const Graph& graph) {
  std::unordered_map<int64_t, size_t> owners;
  for (const size_t node : graph.arg_nodes) {
    if (node >= graph.nodes.size() || graph.nodes[node].is_call) {
      refuse("arg_nodes lists node ", node, ", which is not an argument");
    }
    const auto [owner, is_new] = owners.emplace(graph.entry({node}).storage_id, node);
    if (!is_new) {
      refuse("the arguments ", label(graph, owner->second), " and ", label(graph, node),
             " share a storage id");
    }
  }
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    if (graph.nodes[node].function() == kNop && graph.nodes[node].is_call) continue;
    for (size_t output = 0; output < graph.output_count(node); ++output) {
      const auto owner = owners.find(graph.entry({node, output}).storage_id);
      if (!graph.nodes[node].is_call) {
        if (owner != owners.end() && owner->second == node) continue;
        refuse("arg_nodes leaves out the argument ", label(graph, node));
      }
      if (owner != owners.end()) {
        refuse(label(graph, node), " writes over the argument ", label(graph, owner->second));
      }
    }
  }
}

void verify_devices(const Graph& graph) {
  std::unordered_map<int64_t, int64_t> devices;  // By storage id.
  for (const Graph::Entry& entry : graph.entries) {
    const int64_t device = devices.try_emplace(entry.storage_id, entry.device_type).first->second;
    if (device != entry.device_type) {
      refuse("the storage id ", entry.storage_id, " is on devices of the types ", device, " and ",
             entry.device_type);
    }
  }
}

/// Offsets mean what storage ids mean: a buffer is in one place, and no live buffer overlaps it.
/// Each type of device has its own arena.
void verify_offsets(const Graph& graph) {
  using Occupants = std::map<uint64_t, const Buffer*>;  // The latest at each offset. None overlap.
  const std::vector<Buffer> buffers = find_buffers(graph);
  std::map<int64_t, Occupants> arenas;
  for (const Buffer& buffer : buffers) {
    const int64_t offset = graph.entries[buffer.entries.front()].offset;
    for (const size_t entry : buffer.entries) {
      if (graph.entries[entry].offset != offset) {
        refuse("tensors that share the storage of ", label(graph, buffer.first_node),
               " have different offsets");
      }
    }
    if (offset == kNoOffset || buffer.bytes == 0) continue;
    if (offset < 0 || offset > kMaxArenaOffset || offset % kArenaAlignment != 0) {
      refuse(label(graph, buffer.first_node), " has the offset ", offset,
             ", but offsets are multiples of ", kArenaAlignment, " up to ", kMaxArenaOffset);
    }
    Occupants& occupants = arenas[graph.entries[buffer.entries.front()].device_type];
    auto above = occupants.lower_bound(offset + buffer.bytes);
    while (above != occupants.begin()) {
      const auto [start, other] = *std::prev(above);
      if (start + other->bytes <= static_cast<uint64_t>(offset)) break;
      if (other->last_node >= buffer.first_node) {
        refuse("the offsets put an output of ", label(graph, buffer.first_node), " over one of ",
               label(graph, other->first_node), ", which is still needed");
      }
      above = occupants.erase(std::prev(above));
    }
    occupants.emplace(offset, &buffer);
  }
}

}  // namespace

std::string_view Graph::Node::attribute(std::string_view key) const {
  for (const auto& [candidate, value] : attributes) {
    if (candidate == key) return value;
  }
  return {};
}

void verify(const Graph& graph) {
  verify_entries(graph);
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    if (graph.nodes[node].is_call) {
      verify_call(graph, node);
    } else if (!graph.nodes[node].inputs.empty() || graph.output_count(node) != 1) {
      refuse(label(graph, node), " is an argument, so it should have no inputs and one output");
    }
  }
  for (const Graph::Reference head : graph.heads) verify_reference(graph, head, graph.nodes.size());
  verify_arguments(graph);
  verify_devices(graph);
  verify_offsets(graph);
}

std::vector<Buffer> find_buffers(const Graph& graph) {
  const size_t end = graph.nodes.size();
  std::vector<size_t> last_use(graph.entries.size());
  for (size_t node = 0; node < end; ++node) {
    for (const Graph::Reference input : graph.nodes[node].inputs)
      last_use[graph.entry_id(input)] = node;
  }
  for (const size_t node : graph.arg_nodes) last_use[graph.entry_id({node})] = end;
  for (const Graph::Reference head : graph.heads) last_use[graph.entry_id(head)] = end;

  std::vector<Buffer> buffers;
  std::unordered_map<int64_t, size_t> latest;  // By storage id.
  for (size_t node = 0; node < end; ++node) {
    for (size_t id = graph.node_row_ptr[node]; id < graph.node_row_ptr[node + 1]; ++id) {
      const auto [slot, is_new] = latest.try_emplace(graph.entries[id].storage_id);
      if (is_new || buffers[slot->second].last_node < node) {
        slot->second = buffers.size();
        buffers.push_back({.first_node = node, .last_node = node});
      }
      Buffer& buffer = buffers[slot->second];
      buffer.entries.push_back(id);
      buffer.bytes = std::max(buffer.bytes, graph.entries[id].type.bytes());
      buffer.last_node = std::max(buffer.last_node, last_use[id]);
    }
  }
  return buffers;
}

}  // namespace ferrule::formats
