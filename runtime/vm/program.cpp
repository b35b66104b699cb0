#include "runtime/vm/program.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>

#include "runtime/formats/device_program.hpp"
#include "runtime/formats/late_bound.hpp"
#include "runtime/formats/opcodes.hpp"
#include "runtime/vm/devices.hpp"
#include "runtime/vm/objects.hpp"

namespace ferrule::runtime::vm {
namespace {

using formats::Executable;
using formats::Field;
using formats::Opcode;

/// Vector loads that straddle two of these are slow.
constexpr size_t kCacheLineBytes = 64;

std::atomic<uint64_t> programs_made{0};

Operation decode(const formats::Instruction& instruction) {
  const formats::OpcodeInfo& info = info_of(instruction.opcode);
  const std::span<const int64_t> list = list_of(instruction);
  Operation operation{.opcode = instruction.opcode, .list = {list.begin(), list.end()}};
  size_t sources = 0;
  size_t numbers = 0;
  for (size_t i = 0; i < info.fields.size(); ++i) {
    const int64_t value = instruction.fields[i];
    switch (info.fields[i]) {
      case Field::Source:
      case Field::Size: operation.sources.at(sources++) = value; break;
      case Field::Result: operation.result = value; break;
      case Field::TypeCode:
        operation.dtype = dtype_at(instruction, i);
        if (formats::same_dtype(operation.dtype, formats::kTvmBool))
          operation.dtype = formats::kTvmBool;
        operation.bytes = formats::TensorType{operation.dtype, operation.list}.bytes();
        break;
      case Field::Bits:
      case Field::Lanes:
      case Field::Length: break;
      default: operation.numbers.at(numbers++) = value;
    }
  }
  return operation;
}

/// TVM's compiler follows a call in tail position with kills, moves and jumps before it returns.
void mark_tail_calls(std::vector<Operation>& code) {
  // For each position, the register that the function goes on to return, if it does nothing else.
  std::vector<std::optional<uint32_t>> returned(code.size() + 1);
  for (size_t i = code.size(); i-- > 0;) {
    Operation& operation = code[i];
    const bool writes_it = returned[i + 1] == operation.result;
    switch (operation.opcode) {
      case Opcode::Ret: returned[i] = operation.sources[0]; break;
      case Opcode::Goto: returned[i] = returned[i + operation.numbers[0]]; break;
      case Opcode::Move: returned[i] = writes_it ? operation.sources[0] : returned[i + 1]; break;
      case Opcode::KillRegister: returned[i] = writes_it ? std::nullopt : returned[i + 1]; break;
      case Opcode::Invoke:
      case Opcode::InvokeClosure: operation.is_tail_call = writes_it; break;
      default: break;
    }
  }
}

bool runs_on_gpu(const std::string& name, const Kernels& library) {
  if (library.metadata == nullptr || library.metadata->device_type == kDLCPU) return false;
  return std::ranges::any_of(library.metadata->kernels, [&](const formats::Metadata::Kernel& it) {
    return it.is_on_gpu && it.symbol == name;
  });
}

/// Makes each value that the code loads, once.
class Literals {
 public:
  Literals(const Executable& executable, Program& program)
      : executable_(executable),
        program_(program),
        constants_(executable.constants.size()),
        uploaded_(executable.constants.size()) {}

  Object* constant(size_t index, size_t device) {
    if (is_gpu(program_.devices[device])) {
      if (uploaded_[index] == nullptr)
        uploaded_[index] = keep(upload(executable_.constants[index]));
      return uploaded_[index];
    }
    if (!constants_[index]) constants_[index] = load(executable_.constants[index]);
    return keep(view_on(constants_[index], program_.devices[device]));
  }

  Object* integer(int64_t value) {
    Object*& known = integers_[value];
    int64_t extent = 1;
    const DLTensor tensor{.data = &value, .ndim = 1, .dtype = {kDLInt, 64, 1}, .shape = &extent};
    if (known == nullptr) known = keep(view_on(Value::copy(tensor), program_.host));
    return known;
  }

 private:
  Value load(const Executable::Constant& constant) const {
    const DLTensor tensor = view_of(constant.type, constant.data.data());
    const bool is_aligned =
        reinterpret_cast<uintptr_t>(tensor.data) % std::max(program_.alignment, kCacheLineBytes) ==
        0;
    return constant.owner && is_aligned ? Value::borrow(tensor, constant.owner)
                                        : Value::copy(tensor);
  }

  Value upload(const Executable::Constant& constant) const {
    Gpu& gpu = *program_.gpu;
    const GpuMemory memory = gpu.upload_lasting(constant.data.data(), constant.data.size());
    return Value::borrow(view_of(constant.type, memory.get(), gpu.device()), memory);
  }

  Object* keep(Value value) { return program_.literals.emplace_back(std::move(value)).get(); }

  const Executable& executable_;
  Program& program_;
  std::vector<Value> constants_;
  std::vector<Object*> uploaded_;
  std::map<int64_t, Object*> integers_;
};

}  // namespace

Program::Program(const Executable& executable, const Kernels& library)
    : identity(++programs_made),
      alignment(library.alignment),
      shared_workspace_bytes(library.shared_workspace_bytes),
      thread_workspace_bytes(library.thread_workspace_bytes) {
  verify(executable);
  require_bound(executable);
  bind_devices(executable, library, *this);
  for (const Executable::Kernel& kernel : executable.kernels) {
    if (!library.find)
      refuse("the executable calls '", kernel.name, "', but has no kernel library");
    const bool is_on_gpu = runs_on_gpu(kernel.name, library);
    kernels.push_back({kernel.name, library.find(kernel.name), is_on_gpu,
                       is_on_gpu ? formats::kDeviceAlignment : alignment});
    if (is_on_gpu && gpu == nullptr)
      refuse("the executable calls '", kernel.name, "', but lacks the GPU that it runs on");
    if (kernels.back().function == nullptr) {
      refuse("the executable calls '", kernel.name, "', which is not in the library");
    }
  }

  Literals made(executable, *this);
  for (const Executable::Function& source : executable.functions) {
    Function function{source.name, source.parameters, {}, static_cast<size_t>(source.registers)};
    for (const int64_t device : source.parameter_devices) {
      function.parameter_devices.push_back(devices[device]);
    }
    for (const formats::Instruction& instruction : source.code) {
      Operation& operation = function.code.emplace_back(decode(instruction));
      const auto [number, device] = operation.numbers;
      if (operation.opcode == Opcode::LoadConst) operation.literal = made.constant(number, device);
      if (operation.opcode == Opcode::LoadConsti) operation.literal = made.integer(number);
    }
    mark_tail_calls(function.code);
    functions.push_back(std::move(function));
  }
}

size_t Program::function_index(std::string_view name) const {
  const auto found = std::ranges::find(functions, name, &Function::name);
  if (found == functions.end()) refuse("the executable has no function '", name, "'");
  return found - functions.begin();
}

}  // namespace ferrule::runtime::vm
