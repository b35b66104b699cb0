// The interpreter's InvokePacked.

#include <bit>

#include "runtime/formats/message.hpp"
#include "runtime/vm/interpreter.hpp"

namespace ferrule::runtime::vm {
namespace {

/// No processor has a wider vector, whatever a kernel says that it assumes.
constexpr size_t kWidestVectorBytes = 64;

}  // namespace

void Interpreter::call_kernel(const Operation& operation) {
  const auto [number, outputs] = operation.numbers;
  const Program::Kernel& kernel = program_.kernels[number];
  const size_t inputs = operation.list.size() - outputs;
  arguments_.clear();
  Object* argument = nullptr;
  for (size_t i = 0; i < operation.list.size(); ++i) {
    argument = read(operation.list[i]);
    if (argument->kind != Kind::Adt) {
      pass(argument, i >= inputs, kernel);
      continue;
    }
    for (Object* field : static_cast<Record*>(argument)->fields()) pass(field, i >= inputs, kernel);
  }
  const bool has_nothing_to_write =
      outputs == 1 && argument->kind == Kind::Tensor && static_cast<Tensor*>(argument)->bytes == 0;
  if (!has_nothing_to_write) {
    if (codes_.size() < arguments_.size()) codes_.resize(arguments_.size(), kPackedTensor);
    const Clock::time_point began = observer_->on_kernel ? Clock::now() : Clock::time_point();
    host_.limit_scratch(heap_.room());
    if (kernel.is_on_gpu) {
      host_.gpu()->site =
          std::bit_cast<uint64_t>(Site{static_cast<uint32_t>(function_ - program_.functions.data()),
                                       static_cast<uint32_t>(&operation - function_->code.data())});
    }
    if (!host_.call(kernel.function, arguments_, codes_)) {
      throw fault(operation, host_.error(), true);
    }
    if (observer_->on_kernel) report(operation, began);
  }
  drop_copies();
}

inline void Interpreter::pass(Object* argument, bool is_output, const Program::Kernel& kernel) {
  if (argument->kind != Kind::Tensor) {
    refuse("argument ", arguments_.size(), " of its kernel is ", kind_name(argument->kind),
           ", not a tensor");
  }
  auto* tensor = static_cast<Tensor*>(argument);
  const DLDevice device = tensor->dlpack.device;
  if (kernel.is_on_gpu ? !same_device(device, program_.gpu->device()) : is_gpu(device)) {
    refuse("argument ", arguments_.size(), " is on ", device_text(device),
           ", where its kernel does not run");
  }
  const uintptr_t address = start_of(tensor->dlpack);
  if (is_output) {
    if (!tensor->storage->is_bytecodes()) {
      refuse("argument ", arguments_.size(),
             " of its kernel is an output, but is a constant or an input");
    }
    if ((address & (kernel.alignment - 1) & (kWidestVectorBytes - 1)) != 0) {
      refuse("argument ", arguments_.size(),
             " of its kernel is not aligned as the library assumes");
    }
  } else if ((address & (kernel.alignment - 1)) != 0) {
    copies_.push_back(nullptr);
    tensor = copy_of(*tensor, device);
    copies_.back() = tensor;
  }
  arguments_.push_back({.pointer = &tensor->dlpack});
}

void Interpreter::drop_copies() noexcept {
  for (Object* copy : copies_) heap_.release(copy);
  copies_.clear();
}

[[gnu::cold]] void Interpreter::report(const Operation& operation, Clock::time_point began) {
  const Clock::time_point ended = Clock::now();
  const int64_t took = program_.kernels[operation.numbers[0]].is_on_gpu
                           ? std::exchange(host_.gpu()->elapsed_ns, 0)
                           : std::chrono::nanoseconds(ended - began).count();
  std::vector<const DLTensor*> tensors;
  for (const PackedValue value : arguments_)
    tensors.push_back(static_cast<DLTensor*>(value.pointer));
  observer_->on_kernel({static_cast<size_t>(function_ - program_.functions.data()),
                        static_cast<size_t>(&operation - function_->code.data()),
                        static_cast<size_t>(operation.numbers[0]), tensors,
                        std::chrono::nanoseconds(began - start_).count(), took});
  start_ += Clock::now() - ended;
}

}  // namespace ferrule::runtime::vm
