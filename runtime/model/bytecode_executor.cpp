#include "runtime/model/bytecode_executor.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "runtime/core/list.hpp"
#include "runtime/vm/module.hpp"

namespace ferrule::runtime {
namespace {

using formats::Executable;
using formats::Metadata;
using vm::Value;

// A list is a chain of (item, rest), with its last item first.
constexpr int32_t kCons = 0;
constexpr int32_t kEmpty = 1;

const char* entry_of(const Metadata& metadata) {
  return metadata.caches.empty() ? "main" : formats::kStepFunction;
}

size_t argument_count(const Metadata& metadata) {
  return metadata.inputs.size() + (metadata.caches.empty() ? 0 : metadata.caches.size() + 1);
}

vm::Program make_program(const Executable& executable, const Metadata& metadata,
                         const Library& library, DLDevice chosen) {
  // A folder's bytecode may have been replaced, or left from another model.
  const std::optional<size_t> main = executable.find_function(entry_of(metadata));
  if (!main || executable.functions[*main].parameters.size() != argument_count(metadata) ||
      !std::ranges::equal(executable.kernels, metadata.kernels, {}, &Executable::Kernel::name,
                          &Metadata::Kernel::symbol)) {
    refuse("the bytecode is not what the library was compiled for; ",
           "the files may be of different models");
  }
  return {executable, vm::kernels_of(library, &metadata, chosen)};
}

/// Takes the value apart before it exports a tensor, since one that is shared must be copied.
OwnedTensor to_result(Value value, Port::Container container, const Binding& binding, size_t output,
                      GpuQueue* queue) {
  if (container == Port::Container::None) {
    const DLDevice device = binding.device_for(output, value.tensor().device);
    return export_tensor(std::move(value), device, queue);
  }
  std::vector<Value> reversed;
  for (; value.tag() == kCons; value = value.field(1)) reversed.push_back(value.field(0));
  std::vector<OwnedTensor> items;
  for (; !reversed.empty(); reversed.pop_back()) {
    items.push_back(
        to_result(std::move(reversed.back()), formats::item_of(container), binding, output, queue));
  }
  return make_list(std::move(items));
}

uint64_t count_flops(const Metadata::Kernel& kernel, std::span<const DLTensor* const> arguments) {
  auto flops = static_cast<double>(kernel.cost.flops);
  for (const Metadata::Term& term : kernel.flop_terms) {
    auto product = static_cast<double>(term.coefficient);
    for (const auto& [argument, axis] : term.extents) {
      if (argument >= arguments.size() || axis >= shape_of(*arguments[argument]).size()) return 0;
      product *= static_cast<double>(arguments[argument]->shape[axis]);
    }
    flops += product;
  }
  return flops > 0 ? static_cast<uint64_t>(std::min(flops, 0x1p63)) : 0;
}

/// The values of the inputs' free sizes, for a message that shows shapes in terms of those.
std::string sizes_in(std::string_view message, std::span<const Port> ports,
                     const Binding& binding) {
  std::map<std::string, int64_t> sizes;
  for (size_t i = 0; i < ports.size() && message.find('[') != std::string_view::npos; ++i) {
    const Port& port = ports[i];
    if (port.container != Port::Container::None) continue;
    for (size_t axis = 0; axis < port.size_names.size(); ++axis) {
      const std::string& name = port.size_names[axis];
      if (!name.empty() && message.find(name) != std::string_view::npos)
        sizes[name] = binding.input(i).shape[axis];
    }
  }
  std::string result;
  for (const auto& [name, value] : sizes)
    result += text(result.empty() ? ", where " : ", ", name, " is ", value);
  return result;
}

}  // namespace

BytecodeExecutor::BytecodeExecutor(const Executable& executable, const Metadata& metadata,
                                   const Library& library, const Options& options)
    : executable_(executable),
      metadata_(metadata),
      machine_(make_program(executable, metadata, library, options.device), options.threads,
               options.limits),
      signature_(metadata.inputs, metadata.outputs, metadata.state, machine_.program().gpu),
      main_(machine_.program().function_index(entry_of(metadata))),
      observer_{.should_stop = options.should_stop} {}

Value BytecodeExecutor::to_argument(const DLTensor& value, const Port& port) const {
  if (is_list(value)) {
    Value list = Value::adt(kEmpty, {});
    for (const DLTensor* item : items_of(value)) {
      list = Value::adt(kCons, std::array{to_argument(*item, port), std::move(list)});
    }
    return list;
  }
  // With strides of zero, a few bytes can stand for any number.
  if (compact_bytes(value) > max_memory_bytes() && !is_compact(value)) {
    refuse("input '", port.name, "' is not compact, and a copy of its ", compact_bytes(value),
           " bytes is over the memory limit of ", max_memory_bytes(), " bytes");
  }
  return Value::borrow(value);
}

FerruleProfileEvent BytecodeExecutor::to_event(const vm::KernelCall& call) const {
  const Metadata::Kernel& kernel = metadata_.kernels[call.kernel];
  uint64_t bytes = 0;
  for (const DLTensor* argument : call.arguments) bytes += compact_bytes(*argument);
  return {kernel.symbol.c_str(),
          kernel.symbol.c_str(),
          static_cast<int64_t>(call.position),
          call.start_ns,
          call.duration_ns,
          count_flops(kernel, call.arguments),
          bytes};
}

/// In the source model's names, since its user has never seen the bytecode.
std::string BytecodeExecutor::explain(const vm::Fault& fault) const {
  if (fault.function != main_) return fault.what();
  const formats::Opcode opcode = executable_.functions[main_].code[fault.position].opcode;
  // Storage is for the kernel that comes next.
  const auto call = std::ranges::find_if(metadata_.calls, [&](const Metadata::Call& it) {
    return it.node >= fault.position && !it.sources.empty();
  });
  const bool is_for_call =
      call != metadata_.calls.end() &&
      (opcode == formats::Opcode::AllocStorage || call->node == fault.position);
  // A check that the compiler wrote says which node it is for.
  if (fault.in_kernel && (!is_for_call || fault.reason.starts_with("node"))) return fault.reason;
  if (!is_for_call) return "the run failed: " + fault.reason;
  return text("node '", call->sources.front(), "': ", fault.reason);
}

Value BytecodeExecutor::invoke(std::span<Value> arguments, Profile* profile,
                               GpuQueue* queue) const {
  if (profile == nullptr) return machine_.invoke(main_, arguments, observer_, queue);
  const auto record = [&](const vm::KernelCall& call) { profile->push_back(to_event(call)); };
  return machine_.invoke(main_, arguments, {record, observer_.should_stop}, queue);
}

std::vector<Value> BytecodeExecutor::to_arguments(const Binding& binding) const {
  const std::span<const Port> inputs = signature_.inputs();
  std::vector<Value> values(argument_count(metadata_));
  Value* buffer = values.data() + inputs.size();
  for (const Metadata::Cache& cache : metadata_.caches) {
    DLTensor past = binding.input(cache.input);
    const auto* state = reinterpret_cast<const DLManagedTensor*>(&binding.input(cache.input));
    const Value* whole = binding.is_state_lent() ? vm::exported_value(*state) : nullptr;
    // Only its shape is read, so the gaps need not be closed.
    if (whole != nullptr) past.strides = nullptr;
    values[cache.input] = to_argument(past, inputs[cache.input]);
    *buffer++ = whole != nullptr ? *whole : values[cache.input];
  }
  if (!metadata_.caches.empty()) {
    int64_t spare = binding.is_state_lent() ? 1 : 0;
    values.back() = Value::copy({&spare, {kDLCPU, 0}, 0, {kDLInt, 64, 1}});
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!values[i]) values[i] = to_argument(binding.input(i), inputs[i]);
  }
  return values;
}

void BytecodeExecutor::set_results(Value result, Binding& binding, GpuQueue* queue) const {
  const std::span<const Port> outputs = signature_.outputs();
  std::vector<Value> values(outputs.size() + (metadata_.caches.empty() ? 0 : 1));
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = values.size() == 1 ? result : result.field(i);
  result = {};
  for (size_t i = 0; binding.is_state_lent() && i < metadata_.caches.size(); ++i) {
    const auto [input, output, axis] = metadata_.caches[i];
    const DLTensor& lengths = values.back().tensor();
    if (is_gpu(lengths.device)) refuse("the bytecode gives its caches' lengths on the GPU");
    const int64_t length = static_cast<const int64_t*>(lengths.data)[i];
    binding.set_result(output, vm::export_front(std::move(values[output]), axis, length), queue);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!values[i]) continue;
    binding.set_result(i, to_result(std::move(values[i]), outputs[i].container, binding, i, queue),
                       queue);
  }
}

void BytecodeExecutor::run(Binding& binding, Profile* profile) const try {
  std::vector<Value> arguments = to_arguments(binding);
  if (signature_.gpu() == nullptr)
    return set_results(invoke(arguments, profile, nullptr), binding, nullptr);
  const auto pace = profile != nullptr ? GpuQueue::Pace::Timed : GpuQueue::Pace::Ahead;
  machine_.run_on_gpu(pace, arguments, [&](GpuQueue& queue) {
    set_results(invoke(arguments, profile, &queue), binding, &queue);
  });
} catch (const vm::Fault& fault) {
  const std::string message = explain(fault);
  refuse(message, sizes_in(message, signature_.inputs(), binding));
}

}  // namespace ferrule::runtime
