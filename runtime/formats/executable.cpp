// The verifier, and what else concerns an executable in memory.

#include "runtime/formats/executable.hpp"

#include <algorithm>
#include <unordered_set>

#include "runtime/formats/opcodes.hpp"

namespace ferrule::formats {
namespace {

void check_index(int64_t index, uint64_t count, std::string_view noun, std::string_view holder) {
  if (static_cast<uint64_t>(index) >= count) {
    refuse("it uses ", noun, " ", index, ", but the ", holder, " has ", counted(count, noun));
  }
}

void check_range(int64_t value, int64_t low, int64_t high, std::string_view noun) {
  if (value < low || value > high) {
    refuse("its ", noun, " is ", value, ", but must be from ", low, " to ", high);
  }
}

void check_device(const Executable& executable, int64_t device) {
  check_index(device, executable.devices.size(), "device", "executable");
}

void check_field(const Executable& executable, const Executable::Function& function,
                 int64_t position, Field kind, int64_t value) {
  const int64_t length = std::ssize(list_of(function.code[position]));
  switch (kind) {
    case Field::Size:
      if (length > 0) return;
      [[fallthrough]];
    case Field::Source:
    case Field::Result: return check_index(value, function.registers, "register", "function");
    case Field::Function:
      return check_index(value, executable.functions.size(), "function", "executable");
    case Field::Kernel:
      return check_index(value, executable.kernels.size(), "kernel", "executable");
    case Field::Constant:
      return check_index(value, executable.constants.size(), "constant", "executable");
    case Field::Device: return check_device(executable, value);
    case Field::Jump:
      if (value == 0) refuse("it jumps to itself");
      if (value < -position || value >= std::ssize(function.code) - position) {
        refuse("it jumps by ", value, ", out of the function's ",
               counted(function.code.size(), "instruction"));
      }
      return;
    case Field::Length:
      if (value != length) refuse("it counts ", value, " operands, but has ", length);
      return;
    case Field::Outputs: return check_range(value, 0, length, "number of outputs");
    case Field::Index: return check_range(value, 0, INT32_MAX, "field index");
    case Field::Tag: return check_range(value, INT32_MIN, INT32_MAX, "tag");
    case Field::Alignment:
      check_range(value, 0, kMaxStorageAlignment, "alignment");
      if ((value & (value - 1)) != 0) refuse("its alignment, ", value, ", is not a power of two");
      return;
    case Field::TypeCode: return check_range(value, 0, UINT8_MAX, "type code");
    case Field::Bits: return check_range(value, 0, UINT8_MAX, "number of bits");
    case Field::Lanes: return check_range(value, 0, UINT16_MAX, "number of lanes");
    case Field::Integer:
    case Field::Extent: return;
  }
}

void check_instruction(const Executable& executable, const Executable::Function& function,
                       size_t position) {
  const Instruction& instruction = function.code[position];
  const OpcodeInfo& info = info_of(instruction.opcode);
  const std::vector<int64_t>& fields = instruction.fields;
  if (fields.size() < info.fields.size() || (!info.list && fields.size() > info.fields.size())) {
    refuse("it has ", counted(fields.size(), "field"), ", but needs ", info.list ? "at least " : "",
           info.fields.size());
  }
  for (size_t i = 0; i < fields.size(); ++i) {
    check_field(executable, function, position, info.kind(i), fields[i]);
  }

  const std::span<const int64_t> list = list_of(instruction);
  const auto code = std::ranges::find(info.fields, Field::TypeCode);
  const bool is_only_a_hint = instruction.opcode == Opcode::AllocStorage && list.empty();
  if (code != info.fields.end() && !is_only_a_hint) {
    TensorType{dtype_at(instruction, code - info.fields.begin()), {list.begin(), list.end()}}
        .verify("its result");
  }
  if (instruction.opcode == Opcode::Invoke || instruction.opcode == Opcode::AllocClosure) {
    const Executable::Function& callee = executable.functions[fields[0]];
    const size_t arity = callee.parameters.size();
    if (list.size() > arity || (list.size() < arity && instruction.opcode == Opcode::Invoke)) {
      refuse("it passes ", counted(list.size(), "value"), " to '", callee.name, "', which takes ",
             arity);
    }
  }
}

void check_frame(const Executable& executable, const Executable::Function& function) {
  check_range(function.registers, std::ssize(function.parameters), kMaxRegisters,
              "number of registers");
  if (function.parameter_devices.size() != function.parameters.size()) {
    refuse("it has ", counted(function.parameters.size(), "parameter"), ", but devices for ",
           function.parameter_devices.size());
  }
  for (const int64_t device : function.parameter_devices) check_device(executable, device);
  const Opcode last = function.code.empty() ? Opcode::Move : function.code.back().opcode;
  if (last != Opcode::Ret && last != Opcode::Goto && last != Opcode::If && last != Opcode::Fatal) {
    refuse("it can run off its end");
  }
}

void check_constant(const Executable& executable, const Executable::Constant& constant) {
  check_device(executable, constant.device);
  constant.type.verify("it");
  if (!constant.late_bound && constant.data.size() != constant.type.bytes()) {
    refuse("it has ", constant.data.size(), " bytes, but ", constant.type.to_text(), " takes ",
           constant.type.bytes());
  }
}

/// Like in_file, but the name is worked out only for an error.
template <class Body, class... Parts>
void within(const Body& body, const Parts&... name) {
  try {
    body();
  } catch (const Error& error) {
    refuse(name..., ": ", error.what());
  }
}

}  // namespace

std::optional<size_t> Executable::find_function(std::string_view name) const {
  const auto found = std::ranges::find(functions, name, &Function::name);
  if (found == functions.end()) return std::nullopt;
  return found - functions.begin();
}

void verify(const Executable& executable) {
  within([&] { check_device(executable, executable.host_device); }, "the host");
  for (size_t i = 0; i < executable.constants.size(); ++i) {
    within([&] { check_constant(executable, executable.constants[i]); }, "constant ", i);
  }
  std::unordered_set<std::string_view> names;
  for (const Executable::Function& function : executable.functions) {
    if (!names.insert(function.name).second)
      refuse("two functions are named '", function.name, "'");
    within([&] { check_frame(executable, function); }, "function '", function.name, "'");
    for (size_t i = 0; i < function.code.size(); ++i) {
      within([&] { check_instruction(executable, function, i); }, "function '", function.name,
             "', instruction ", i, " (", info_of(function.code[i].opcode).name, ")");
    }
  }
}

Statistics statistics_of(const Executable& executable) {
  Statistics statistics;
  for (const Executable::Function& function : executable.functions) {
    statistics.instructions += function.code.size();
    for (const Instruction& instruction : function.code) ++statistics.opcodes[instruction.opcode];
  }
  for (const Executable::Constant& constant : executable.constants) {
    statistics.constant_bytes += constant.data.size();
    if (constant.late_bound) ++statistics.late_bound;
  }
  return statistics;
}

}  // namespace ferrule::formats
