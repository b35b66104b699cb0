#include "runtime/graph/plan.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace ferrule::runtime {
namespace {

using formats::Buffer;
using formats::Graph;
using formats::Port;
using Kind = Plan::Place::Kind;

constexpr uint64_t kMaxArenaBytes = formats::kMaxTensorBytes;

class Planner {
 public:
  Planner(const formats::ModelFiles& files, const Graph& graph, const Library& library)
      : files_(files),
        graph_(graph),
        library_(library),
        buffers_(find_buffers(graph)),
        buffer_of_(graph.entries.size()),
        places_(buffers_.size()) {
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
      for (const size_t entry : buffers_[buffer].entries) buffer_of_[entry] = buffer;
    }
  }

  enum class Weights : uint8_t { Bound, AsInputs };

  Plan make(Weights weights, DLDevice chosen) {
    plan_.alignment = files_.header ? 1 : kAlignment;
    if (files_.metadata) place_on_devices(chosen);
    place_arguments(weights);
    place_outputs();
    place_in_arena();
    for (const Graph::Reference head : graph_.heads) plan_.results.push_back(place_of(head));
    for (size_t node = 0; node < graph_.nodes.size(); ++node) add_step(node);
    if (files_.metadata) {
      plan_.cost = files_.metadata->cost;
      plan_.state = files_.metadata->state;
      take_kernels(*files_.metadata);
      // The weights follow the inputs.
      const size_t inputs = std::min(plan_.inputs.size(), files_.metadata->inputs.size());
      take_names(std::span(plan_.inputs).first(inputs), files_.metadata->inputs, "input");
      take_names(plan_.outputs, files_.metadata->outputs, "output");
    }
    return std::move(plan_);
  }

 private:
  Plan::Place& place_of(Graph::Reference reference) {
    return places_[buffer_of_[graph_.entry_id(reference)]];
  }

  /// Only Ferrule's kernels run on a GPU. As in TVM, an entry of any other device is on the host.
  void place_on_devices(DLDevice chosen) {
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const int64_t type = graph_.entries[buffers_[i].entries.front()].device_type;
      if (type != kDLCUDA && type != kDLOpenCL) continue;
      if (plan_.gpu == nullptr) plan_.open_gpu(type, files_.metadata->device_architecture, chosen);
      places_[i].device = plan_.gpu->device();
      if (places_[i].device.device_type != type) refuse("the graph is for two kinds of GPU");
    }
  }

  static void assign(Plan::Place& place, Kind kind, uint64_t index) {
    place = {kind, index, place.device};
  }

  /// An argument is a weight if the library or the params hold it, and otherwise an input.
  void place_arguments(Weights weights) {
    const bool binds = weights == Weights::Bound;
    std::unordered_map<std::string_view, const formats::Param*> params;
    for (const formats::Param& param : files_.params) params.emplace(param.name, &param);
    for (const size_t node : graph_.arg_nodes) {
      const std::string& name = graph_.nodes[node].name;
      const Graph::Entry& entry = graph_.entry({node});
      const auto param = params.find(name);
      Plan::Place& place = place_of({node});
      const void* weight = binds ? linked_weight(entry, place.device) : nullptr;
      if (binds && weight == nullptr && param != params.end()) {
        weight = copy_weight(*param->second, entry.type, place.device);
      }
      if (weight != nullptr) {
        assign(place, Kind::Weight, plan_.weights.size());
        plan_.weights.push_back(weight);
      } else if (binds && files_.metadata &&
                 plan_.inputs.size() == files_.metadata->inputs.size()) {
        refuse("parameter '", name, "' is missing from ", formats::kParamsFile);
      } else {
        assign(place, Kind::Input, plan_.inputs.size());
        plan_.inputs.push_back({name, entry.type});
        plan_.input_devices.push_back(place.device);
      }
    }
  }

  const void* linked_weight(const Graph::Entry& entry, DLDevice device) {
    const uint64_t bytes = entry.type.bytes();
    const void* data = library_.linked_param(entry.storage_id, bytes);
    const bool is_aligned = reinterpret_cast<uintptr_t>(data) % plan_.alignment == 0;
    if (data == nullptr || (is_aligned && !is_gpu(device))) return data;
    return copy_weight({"", entry.type, {static_cast<const std::byte*>(data), bytes}}, entry.type,
                       device);
  }

  const void* copy_weight(const formats::Param& param, const formats::TensorType& expected,
                          DLDevice device) {
    if (param.type != expected) {
      refuse("parameter '", param.name, "' is ", param.type.to_text(), ", but the graph expects ",
             expected.to_text());
    }
    if (is_gpu(device)) {
      plan_.gpu_weights.push_back(plan_.gpu->upload_lasting(param.data.data(), param.data.size()));
      return plan_.gpu_weights.back().get();
    }
    std::byte* copy = plan_.copied_weights.emplace_back(allocate(param.data.size())).get();
    std::ranges::copy(param.data, copy);
    return copy;
  }

  /// Kernels write straight into a result, unless its buffer is another's or holds something
  /// larger.
  void place_outputs() {
    for (const Graph::Reference head : graph_.heads) {
      const formats::TensorType& type = graph_.entry(head).type;
      const Buffer& buffer = buffers_[buffer_of_[graph_.entry_id(head)]];
      const bool fits = place_of(head).kind == Kind::Arena &&
                        std::ranges::all_of(buffer.entries, [&](size_t entry) {
                          return graph_.entries[entry].type.element_bytes() <= type.element_bytes();
                        });
      if (fits && buffer.bytes == type.bytes())
        assign(place_of(head), Kind::Output, plan_.outputs.size());
      plan_.outputs.push_back({text("output", plan_.outputs.size()), type});
    }
  }

  /// A buffer is at its offset, or else in room that is added for its storage id.
  void place_in_arena() {
    std::map<int64_t, std::vector<size_t>> unplaced;
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (places_[i].kind != Kind::Arena) continue;
      const Graph::Entry& entry = graph_.entries[buffers_[i].entries.front()];
      // An offset means nothing in another device's arena.
      const bool is_displaced = entry.device_type != places_[i].device.device_type;
      if (entry.offset == formats::kNoOffset || entry.offset % plan_.alignment != 0 ||
          is_displaced) {
        unplaced[entry.storage_id].push_back(i);
      } else {
        put_in_arena(i, entry.offset);
      }
    }
    for (const auto& [storage_id, sharers] : unplaced) {
      const uint64_t offset = formats::align_up(arena_bytes_for(sharers.front()), kAlignment);
      for (const size_t buffer : sharers) put_in_arena(buffer, offset);
    }
  }

  uint64_t& arena_bytes_for(size_t buffer) {
    return is_gpu(places_[buffer].device) ? plan_.gpu_arena_bytes : plan_.arena_bytes;
  }

  void put_in_arena(size_t buffer, uint64_t offset) {
    assign(places_[buffer], Kind::Arena, offset);
    uint64_t& bytes = arena_bytes_for(buffer);
    bytes = std::max(bytes, offset + buffers_[buffer].bytes);
    if (bytes > kMaxArenaBytes) {
      refuse("the graph's tensors take more than the limit of ", kMaxArenaBytes, " bytes");
    }
  }

  void add_step(size_t index) {
    const Graph::Node& node = graph_.nodes[index];
    if (!node.is_call || node.function() == formats::kNop) return;
    Plan::Step step{index,
                    node.name,
                    std::string(node.function()),
                    nullptr,
                    plan_.arguments.size(),
                    node.inputs.size() + graph_.output_count(index)};
    if (step.symbol != formats::kCopy) {
      step.kernel = library_.function(step.symbol);
      if (step.kernel == nullptr) {
        refuse("node '", node.name, "' calls '", step.symbol, "', which is not in the library");
      }
    }
    const auto add_argument = [&](Graph::Reference reference) {
      formats::TensorType type = graph_.entry(reference).type;
      if (node.attribute("flatten_data") != "0") {
        type.shape = {static_cast<int64_t>(type.bytes() / type.element_bytes())};
      }
      step.bytes += type.bytes();
      plan_.arguments.push_back({std::move(type), place_of(reference)});
    };
    for (const Graph::Reference input : node.inputs) add_argument(input);
    for (size_t output = 0; output < graph_.output_count(index); ++output)
      add_argument({index, output});
    plan_.steps.push_back(std::move(step));
  }

  /// A graph is untrusted, and a kernel must never get another device's address.
  void take_kernels(const formats::Metadata& metadata) {
    std::unordered_map<std::string_view, const formats::Metadata::Kernel*> kernels;
    for (const auto& kernel : metadata.kernels) kernels.emplace(kernel.symbol, &kernel);
    for (Plan::Step& step : plan_.steps) {
      if (step.kernel == nullptr) continue;
      if (const auto found = kernels.find(step.symbol); found != kernels.end()) {
        step.flops = found->second->cost.flops;
        step.is_on_gpu = found->second->is_on_gpu;
      }
      const int device_type = step.is_on_gpu ? metadata.device_type : kDLCPU;
      for (size_t i = 0; i < step.argument_count; ++i) {
        const DLDevice device = plan_.arguments[step.first_argument + i].place.device;
        if (device.device_type == device_type) continue;
        refuse("argument ", i, " of node '", step.name, "' is on ", device_text(device),
               ", where its kernel does not run");
      }
    }
  }

  /// The metadata has the names as the user wrote them, and a graph has none for its outputs.
  static void take_names(std::span<Port> ports, const std::vector<Port>& declared,
                         const char* noun) {
    if (!std::ranges::equal(ports, declared, {}, &Port::type, &Port::type)) {
      refuse("the graph's ", noun, "s are not those that the library was compiled for; ",
             "the files may be of different models");
    }
    std::ranges::copy(declared, ports.begin());
  }

  const formats::ModelFiles& files_;
  const Graph& graph_;
  const Library& library_;
  std::vector<Buffer> buffers_;
  std::vector<size_t> buffer_of_;    ///< By entry.
  std::vector<Plan::Place> places_;  ///< By buffer. All start in the arena.
  Plan plan_;
};

}  // namespace

void Plan::open_gpu(int device_type, int architecture, DLDevice chosen) {
  gpu = &choose_gpu(device_type, chosen);
  session = gpu->open_session(architecture);
}

Plan make_plan(const formats::ModelFiles& files, const Library& library, DLDevice chosen) {
  return Planner(files, *files.graph, library).make(Planner::Weights::Bound, chosen);
}

Plan make_unbound_plan(const formats::ModelFiles& files, const Graph& graph, const Library& library,
                       DLDevice chosen) {
  return Planner(files, graph, library).make(Planner::Weights::AsInputs, chosen);
}

}  // namespace ferrule::runtime
