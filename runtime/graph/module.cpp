#include "runtime/graph/module.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/core/transfer.hpp"

namespace ferrule::runtime {
namespace {

using formats::Param;
using formats::TensorType;
using SharedTensor = GraphModule::SharedTensor;

SharedTensor zeros(const TensorType& type, DLDevice device) {
  OwnedTensor tensor = allocate_tensor(type);
  std::memset(tensor->dl_tensor.data, 0, type.bytes());
  return is_gpu(device) ? copy_to(device, tensor->dl_tensor, nullptr) : std::move(tensor);
}

bool has_same_elements(const DLTensor& a, const DLTensor& b) {
  OwnedTensor copies[2];
  const auto on_host = [](const DLTensor& tensor, OwnedTensor& copy) {
    if (!is_gpu(tensor.device)) return tensor.data;
    return (copy = copy_to(kHost, tensor, nullptr))->dl_tensor.data;
  };
  return std::memcmp(on_host(a, copies[0]), on_host(b, copies[1]), compact_bytes(a)) == 0;
}

OwnedTensor share(const SharedTensor& tensor) {
  struct View : DLManagedTensor {
    SharedTensor owner;
  };
  const auto release = [](DLManagedTensor* self) { delete static_cast<View*>(self); };
  return OwnedTensor(new View{{tensor->dl_tensor, nullptr, release}, tensor});
}

void check_compact(const DLTensor& tensor, const Port& port) {
  if (!is_compact(tensor)) refuse("'", port.name, "' must be compact to be used with no copy");
}

/// Where the arguments that the compiler added begin. TVM's are p0, p1 and so on, after the rest.
size_t first_parameter(const formats::ModelFiles& files, std::span<const Port> inputs) {
  if (files.metadata) return files.metadata->inputs.size();
  return std::ranges::find(inputs, std::string_view("p0"), &Port::name) - inputs.begin();
}

}  // namespace

/// Waiting instead would hang a kernel's callback that uses its own module.
class GraphModule::Turn {
 public:
  explicit Turn(GraphModule& module) : is_busy_(module.is_busy_) {
    if (is_busy_.exchange(true, std::memory_order_acquire)) {
      refuse("the graph module is in the middle of another call; give each thread its own");
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { is_busy_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& is_busy_;
};

GraphModule::GraphModule(const formats::ModelFiles& files, const formats::Graph& graph, int threads,
                         DLDevice chosen)
    : library_(load_library(files)),
      executor_(make_unbound_plan(files, graph, library_, chosen), threads),
      signature_(executor_.signature()),
      binding_(signature_),
      is_parameter_(signature_.inputs().size()),
      views_(signature_.inputs().size() + signature_.outputs().size()) {
  const size_t first = first_parameter(files, signature_.inputs());
  for (const Port& port : signature_.inputs()) {
    const size_t index = inputs_.size();
    const void* linked =
        library_.linked_param(graph.entry({graph.arg_nodes[index]}).storage_id, port.type.bytes());
    Slot& slot = inputs_.emplace_back();
    slot.is_linked = linked != nullptr;
    const DLDevice device = executor_.plan().input_devices[index];
    const DLTensor view = view_of(port.type, linked);
    slot.tensor = !slot.is_linked  ? zeros(port.type, device)
                  : is_gpu(device) ? copy_for(index, view)
                                   : std::make_shared<DLManagedTensor>(DLManagedTensor{view});
    is_parameter_[index] = slot.is_linked || index >= first;
  }
  for (const Port& port : signature_.outputs())
    outputs_.push_back(zeros(port.type, executor_.plan().results[outputs_.size()].device));
}

const Port& GraphModule::input_port(size_t index) const {
  if (index >= inputs_.size()) {
    refuse("there is no input ", index, ": the graph has ", inputs_.size());
  }
  return signature_.inputs()[index];
}

const Port& GraphModule::output_port(size_t index) const {
  if (index >= outputs_.size()) {
    refuse("there is no output ", index, ": the graph has ", outputs_.size());
  }
  return signature_.outputs()[index];
}

void GraphModule::check(const DLTensor& tensor, const Port& port, const char* noun) const {
  const TensorType type = admitted_type(tensor, text(noun, " '", port.name, "'"), signature_.gpu());
  if (type != port.type) {
    refuse(noun, " '", port.name, "' is ", type.to_text(), ", but the graph expects ",
           port.type.to_text());
  }
}

OwnedTensor GraphModule::copy_for(size_t input, const DLTensor& tensor) const {
  return copy_to(executor_.plan().input_devices[input], tensor, nullptr);
}

void GraphModule::check_input(size_t index, const DLTensor& tensor) const {
  const Port& port = input_port(index);
  if (!is_like(tensor, port.type)) check(tensor, port, is_parameter(index) ? "parameter" : "input");
}

/// Whatever can fail comes before the first change.
void GraphModule::copy_in(std::span<const size_t> indexes, std::span<const DLTensor> tensors) {
  std::vector<SharedTensor> replacements;
  for (size_t i = 0; i < indexes.size(); ++i) {
    const size_t index = indexes[i];
    check_input(index, tensors[i]);
    const Port& port = input_port(index);
    const Slot& slot = inputs_[index];
    const AddressRange source = footprint(tensors[i]);
    const auto overlaps = [&](size_t other) {
      return other < inputs_.size() && source.overlaps(footprint(inputs_[other].tensor->dl_tensor));
    };
    // A view of an input that is itself being set is copied aside first.
    if (!slot.is_linked && !slot.is_lent && std::ranges::none_of(indexes, overlaps)) continue;
    replacements.resize(indexes.size());
    replacements[i] = copy_for(index, tensors[i]);
    if (slot.is_linked && !has_same_elements(replacements[i]->dl_tensor, slot.tensor->dl_tensor)) {
      refuse("parameter '", port.name, "' is linked into the library, and cannot be changed");
    }
  }
  for (size_t i = 0; i < indexes.size(); ++i) {
    Slot& slot = inputs_[indexes[i]];
    const bool is_aside = !replacements.empty() && replacements[i] != nullptr;
    if (slot.is_lent && is_aside) {
      slot = {replacements[i]};
    } else if (!slot.is_linked) {
      copy_tensor(is_aside ? replacements[i]->dl_tensor : tensors[i], slot.tensor->dl_tensor,
                  nullptr);
    }
  }
}

void GraphModule::set_inputs(std::span<const size_t> indexes, std::span<const DLTensor> tensors) {
  const Turn turn(*this);
  copy_in(indexes, tensors);
}

void GraphModule::load_params(std::span<const Param> params) {
  const Turn turn(*this);
  std::vector<size_t> indexes;
  std::vector<DLTensor> tensors;
  for (const Param& param : params) {
    const std::optional<size_t> index = signature_.find_input(param.name);
    if (!index) continue;
    const DLTensor tensor = view_of(param.type, param.data.data());
    check(tensor, input_port(*index), "parameter");
    if (inputs_[*index].is_linked) continue;
    indexes.push_back(*index);
    tensors.push_back(tensor);
  }
  copy_in(indexes, tensors);
  for (const size_t index : indexes) is_parameter_[index] = true;
}

void GraphModule::share_params(GraphModule& other, std::span<const Param> params) {
  if (&other == this) return;
  const Turn turn(*this);
  const Turn others_turn(other);
  std::vector<Slot> slots = inputs_;
  for (const Param& param : params) {
    const std::optional<size_t> index = signature_.find_input(param.name);
    if (!index || slots[*index].is_linked) continue;
    const std::optional<size_t> source = other.signature_.find_input(param.name);
    if (!source) refuse("the other graph has no parameter '", param.name, "'");
    const Slot& shared = other.inputs_[*source];
    check(shared.tensor->dl_tensor, input_port(*index), "parameter");
    // What is linked goes when the other's library does.
    slots[*index] = shared.is_linked ? Slot{copy_for(*index, shared.tensor->dl_tensor)} : shared;
  }
  inputs_.swap(slots);
  for (const Param& param : params) {
    if (const auto index = signature_.find_input(param.name)) is_parameter_[*index] = true;
  }
}

void GraphModule::use_as_input(size_t index, SharedTensor tensor) {
  const Turn turn(*this);
  check_input(index, tensor->dl_tensor);
  check_compact(tensor->dl_tensor, input_port(index));
  if (inputs_[index].is_linked) return copy_in({&index, 1}, {&tensor->dl_tensor, 1});
  inputs_[index].tensor.swap(tensor);
  inputs_[index].is_lent = true;
}

void GraphModule::use_as_output(size_t index, SharedTensor tensor) {
  const Turn turn(*this);
  check(tensor->dl_tensor, output_port(index), "output");
  check_compact(tensor->dl_tensor, output_port(index));
  outputs_[index].swap(tensor);
}

void GraphModule::run() {
  const Turn turn(*this);
  auto view = views_.begin();
  for (const Slot& slot : inputs_) *view++ = slot.tensor->dl_tensor;
  for (const SharedTensor& output : outputs_) *view++ = output->dl_tensor;
  binding_.recycle();
  binding_.bind_all(signature_.model_inputs(), {nullptr, std::span(views_).first(inputs_.size())});
  binding_.bind_outputs(std::span(views_).subspan(inputs_.size()));
  executor_.run(binding_, nullptr);
}

OwnedTensor GraphModule::get_input(size_t index) {
  const Turn turn(*this);
  input_port(index);
  const Slot& slot = inputs_[index];
  return slot.is_linked ? copy_for(index, slot.tensor->dl_tensor) : share(slot.tensor);
}

OwnedTensor GraphModule::get_output(size_t index) {
  const Turn turn(*this);
  output_port(index);
  return share(outputs_[index]);
}

}  // namespace ferrule::runtime
