#include "emit/graph_module.hpp"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "emit/memory_plan.hpp"

namespace ferrule {
namespace {

using formats::Graph;
using formats::Metadata;
using TensorId = Program::TensorId;

formats::TensorType type_of(const Program::Tensor& tensor) {
  return {to_dlpack(tensor.dtype), tensor.shape};
}

/// Hands out each name once.
class Names {
 public:
  /// `wanted` itself if it is free, and otherwise with a suffix.
  std::string claim(std::string_view wanted) {
    std::string name = formats::storable_name(wanted);
    return taken_.insert(name).second ? name : numbered(name + "_", 1);
  }

  /// The prefix with the next free number, from `first` up.
  std::string numbered(const std::string& prefix, int first) {
    int& next = next_.try_emplace(prefix, first).first->second;
    while (true) {
      std::string name = prefix + std::to_string(next++);
      if (taken_.insert(name).second) return name;
    }
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> next_;
};

class Generator {
 public:
  explicit Generator(const Program& program)
      : program_(program), plan_(plan_memory(program)), references_(program.tensors.size()) {}

  GraphModule generate(std::string_view name) {
    Graph& graph = module_.graph;
    Metadata& metadata = module_.metadata;
    graph.attribute_keys.emplace_back(formats::kOffsetAttribute);
    metadata.name = name;
    metadata.arena_bytes = plan_.arena_bytes;
    metadata.peak_live_bytes = plan_.peak_live_bytes;
    for (const Program::Kernel& kernel : program_.kernels)
      metadata.kernels.push_back(kernel.metadata());
    for (const auto& [device, bytes] : plan_.arenas) {
      if (device != kDLCPU) metadata.device_arena_bytes = bytes;
    }

    for (const Program::Port& input : program_.inputs) {
      add_argument(names_.claim(input.name), input.tensor);
      add_port(metadata.inputs, input);
    }
    for (const TensorId weight : used_weights(program_)) add_param(weight);
    for (const Program::Call& call : program_.calls) add_call(call);
    for (const Program::Port& output : program_.outputs) {
      graph.heads.push_back(references_[output.tensor]);
      add_port(metadata.outputs, output);
    }
    return std::move(module_);
  }

 private:
  void add_node(Graph::Node node, std::span<const TensorId> outputs) {
    Graph& graph = module_.graph;
    for (size_t index = 0; index < outputs.size(); ++index) {
      const MemoryPlan::Place& place = plan_.places[outputs[index]];
      const Program::Tensor& tensor = program_.tensors[outputs[index]];
      references_[outputs[index]] = {graph.nodes.size(), index};
      graph.entries.push_back({type_of(tensor), place.storage_id,
                               place.offset.value_or(formats::kNoOffset), tensor.device});
      if (tensor.device != kDLCPU) module_.metadata.device_type = tensor.device;
    }
    graph.nodes.push_back(std::move(node));
    graph.node_row_ptr.push_back(graph.entries.size());
  }

  void add_argument(std::string name, TensorId tensor) {
    module_.graph.arg_nodes.push_back(module_.graph.nodes.size());
    add_node({std::move(name)}, {&tensor, 1});
  }

  void add_port(std::vector<formats::Port>& ports, const Program::Port& port) {
    ports.push_back({port.name, type_of(program_.tensors[port.tensor])});
    module_.metadata.cost.io_bytes += ports.back().type.bytes();
  }

  void add_param(TensorId id) {
    const Program::Tensor& tensor = program_.tensors[id];
    const formats::Bytes data = tensor.weight->bytes();
    FERRULE_ASSERT(data.size() == byte_size(tensor));
    module_.params.push_back({names_.numbered("p", 0), type_of(tensor), data});
    module_.metadata.cost.constant_bytes += data.size();
    if (tensor.device != kDLCPU) module_.metadata.device_constant_bytes += data.size();
    add_argument(module_.params.back().name, id);
  }

  void add_call(const Program::Call& call) {
    const bool is_reshape = program_.is_reshape(call);
    const std::string function = call.kernel
                                     ? program_.kernels.at(*call.kernel).symbol
                                     : std::string(is_reshape ? formats::kNop : formats::kCopy);
    Graph::Node node{names_.claim(is_reshape ? "reshape_nop" : function),
                     true,
                     {{"num_outputs", std::to_string(call.outputs.size())},
                      {"num_inputs", std::to_string(call.inputs.size())},
                      {"flatten_data", "0"},
                      {"func_name", function}}};
    for (const TensorId input : call.inputs) node.inputs.push_back(references_[input]);
    if (call.kernel) add_cost(call, *call.kernel);
    add_node(std::move(node), call.outputs);
  }

  void add_cost(const Program::Call& call, size_t kernel) {
    Metadata& metadata = module_.metadata;
    metadata.calls.push_back({module_.graph.nodes.size(), kernel, call.sources});

    Metadata::Cost& cost = metadata.kernels[kernel].cost;
    cost.io_bytes = cost.constant_bytes = 0;
    for (const std::vector<TensorId>& operands : {call.inputs, call.outputs}) {
      for (const TensorId id : operands) {
        const Program::Tensor& tensor = program_.tensors[id];
        (tensor.weight ? cost.constant_bytes : cost.io_bytes) += byte_size(tensor);
      }
    }

    Metadata::Cost& total = metadata.cost;
    total.flops += cost.flops;
    total.shared_workspace_bytes =
        std::max(total.shared_workspace_bytes, cost.shared_workspace_bytes);
    total.thread_workspace_bytes =
        std::max(total.thread_workspace_bytes, cost.thread_workspace_bytes);
  }

  const Program& program_;
  MemoryPlan plan_;
  std::vector<Graph::Reference> references_;  ///< By tensor.
  Names names_;
  GraphModule module_;
};

}  // namespace

GraphModule generate_graph(const Program& program, std::string_view name) {
  GraphModule module = Generator(program).generate(name);
  try {
    verify(module.graph);
  } catch (const Error& error) {
    bug("the generated graph is invalid: {}", error.what());
  }
  return module;
}

}  // namespace ferrule
