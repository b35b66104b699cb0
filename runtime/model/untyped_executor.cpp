#include "runtime/model/untyped_executor.hpp"

#include "runtime/core/list.hpp"
#include "runtime/vm/module.hpp"

namespace ferrule::runtime {
namespace {

using vm::Value;

/// The least that a value counts for against the limit on memory.
constexpr uint64_t kValueBytes = 256;

std::vector<Port> untyped_ports(const std::vector<std::string>& names, Port::Container container) {
  std::vector<Port> ports;
  for (const std::string& name : names) {
    ports.push_back({name, {DLDataType FERRULE_ANY_DTYPE}, {}, false, container});
  }
  return ports;
}

}  // namespace

UntypedExecutor::UntypedExecutor(const formats::Executable& executable, const Library& library,
                                 const Options& options)
    : machine_(vm::Program(executable, vm::kernels_of(library, nullptr, options.device)),
               options.threads, options.limits),
      main_(machine_.program().function_index("main")),
      signature_(untyped_ports(executable.functions[main_].parameters, Port::Container::None),
                 untyped_ports({"output"}, Port::Container::Sequence), {}),
      should_stop_(options.should_stop) {}

void UntypedExecutor::run(Binding& binding, Profile* profile) const {
  std::vector<Value> arguments;
  for (const Port& port : signature_.inputs()) {
    const DLTensor& tensor = binding.input(arguments.size());
    // With strides of zero, a few bytes can stand for any number.
    if (compact_bytes(tensor) > max_memory_bytes() && !is_compact(tensor)) {
      refuse("a compact copy of input '", port.name, "' would pass the limit, max_memory_bytes");
    }
    arguments.push_back(Value::borrow(tensor));
  }
  vm::Observer observer{.should_stop = should_stop_};
  if (profile != nullptr) {
    observer.on_kernel = [&](const vm::KernelCall& call) {
      const char* name = machine_.program().kernels[call.kernel].name.c_str();
      uint64_t bytes = 0;
      for (const DLTensor* argument : call.arguments) bytes += compact_bytes(*argument);
      profile->push_back({name, name, static_cast<int64_t>(call.position), call.start_ns,
                          call.duration_ns, 0, bytes});
    };
  }
  binding.set_result(0, flatten(machine_.invoke(main_, arguments, observer)), nullptr);
}

/// ADTs may share their fields, so a small result can stand for a vast one.
OwnedTensor UntypedExecutor::flatten(Value result) const {
  std::vector<OwnedTensor> tensors;
  std::vector<Value> pending;
  pending.push_back(std::move(result));
  uint64_t bytes = 0;
  while (!pending.empty()) {
    Value value = std::move(pending.back());
    pending.pop_back();
    const bool is_tensor = value.kind() == vm::Kind::Tensor;
    bytes += kValueBytes + (is_tensor ? compact_bytes(value.tensor()) : 0);
    if (bytes > max_memory_bytes()) refuse("the results would pass the limit, max_memory_bytes");
    if (is_tensor) {
      tensors.push_back(export_tensor(std::move(value), kHost, nullptr));
    } else if (value.kind() == vm::Kind::Adt) {
      for (size_t i = value.field_count(); i-- > 0;) pending.push_back(value.field(i));
    } else {
      refuse("the result holds ", kind_name(value.kind()), "; run it with a VirtualMachine");
    }
  }
  return make_list(std::move(tensors));
}

}  // namespace ferrule::runtime
