#include "emit/firmware/network.hpp"

#include <algorithm>

#include "loops/lower.hpp"
#include "schedule/micro/arithmetic.hpp"
#include "support/parallel.hpp"

namespace ferrule::firmware {
namespace {

class NetworkWriter {
 public:
  NetworkWriter(const Graph& graph, const Fusion& fusion) : graph_(graph), fusion_(fusion) {}

  Network run() {
    for (const NodeId id : graph_.inputs())
      network_.inputs.push_back(
          port(graph_[id].as<Input>()->name, id, tensors_[id] = add_tensor(id)));
    for (const std::vector<NodeId>& group : fusion_.groups) {
      if (!is_reshape(graph_, group.front())) add_group(group.front());
    }
    for (const auto& [name, id] : graph_.outputs()) {
      const auto own = tensors_.find(storage_of(graph_, id));
      const bool is_free = own != tensors_.end() && !network_.tensors[own->second].is_port;
      network_.outputs.push_back(port(name, id, is_free ? own->second : add_copy(id)));
    }
    return std::move(network_);
  }

 private:
  TensorId add_tensor(NodeId id) {
    network_.tensors.push_back({graph_[id].type.dtype, extents_of(graph_[id].type.shape)});
    return static_cast<TensorId>(network_.tensors.size()) - 1;
  }

  Network::Port port(const std::string& name, NodeId id, TensorId tensor) {
    network_.tensors[tensor].is_port = true;
    return {name, tensor, extents_of(graph_[id].type.shape)};
  }

  /// Returns the tensor that it writes.
  TensorId add_layer(LoweredGroup group) {
    const auto number = static_cast<int>(network_.layers.size());
    Network::Layer& layer = network_.layers.emplace_back();
    for (int buffer = 0; buffer < group.nodes.size(); ++buffer) {
      const auto& memory = group.kernel.buffers[buffer];
      if (memory.role == Buffer::Role::Local) continue;
      const NodeId id = storage_of(graph_, group.nodes[buffer]);
      if (memory.role == Buffer::Role::Output) {
        layer.definition.output = buffer;
        layer.tensors[buffer] = add_tensor(group.nodes[buffer]);
        network_.tensors.back().first = network_.tensors.back().last = number;
      } else if (const auto* constant = graph_[id].as<Constant>()) {
        layer.definition.weights.emplace(buffer,
                                         constant->value.reshaped(extents_of(memory.type.shape)));
      } else {
        network_.tensors[layer.tensors[buffer] = tensors_.at(id)].last = number;
      }
    }
    layer.operations = count_operations(group.kernel).value();
    layer.definition.kernel = std::move(group.kernel);
    layer.sources = std::move(group.sources);
    return layer.output();
  }

  void add_group(NodeId id) {
    LoweredGroup group = lower(graph_, fusion_, {id});
    Kernel& kernel = group.kernel;
    for (size_t stage = kernel.stages.size(); stage-- > 0;) {
      if (kernel.buffers[kernel.stages[stage].buffer].role == Buffer::Role::Local)
        inline_stage(kernel, stage);
    }
    tensors_[id] = add_layer(std::move(group));
  }

  /// For an output that is an input, a constant or another output.
  TensorId add_copy(NodeId id) {
    return add_layer({copy_kernel(graph_[id].type), {id, id}, graph_[id].sources});
  }

  const Graph& graph_;
  const Fusion& fusion_;
  Network network_;
  std::map<NodeId, TensorId> tensors_;
};

}  // namespace

std::vector<TensorId> Network::Layer::inputs() const {
  std::vector<TensorId> all;
  for (const auto& [buffer, tensor] : tensors) {
    if (buffer != definition.output && std::ranges::count(all, tensor) == 0) all.push_back(tensor);
  }
  return all;
}

Network make_network(const Graph& graph, const Fusion& fusion, micro::Core core) {
  Network network = NetworkWriter(graph, fusion).run();
  network.core = core;
  parallel_for(network.layers.size(),
               [&](size_t i) { simplify_arithmetic(network.layers[i].definition, core); });
  return network;
}

}  // namespace ferrule::firmware
