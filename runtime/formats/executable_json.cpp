#include "runtime/formats/executable_json.hpp"

#include "runtime/formats/disassembly.hpp"
#include "runtime/formats/json.hpp"
#include "runtime/formats/opcodes.hpp"

namespace ferrule::formats {
namespace {

using Constant = Executable::Constant;
using Function = Executable::Function;

template <class Items, class Show>
std::string json_list(const Items& items, const Show& show) {
  return "[" + with_commas(items, show) + "]";
}

std::string device_json(const Executable::Device& device) {
  return text(R"({"type": )", device.type, R"(, "name": )",
              json_string(device_type_name(device.type)), R"(, "id": )", device.id,
              R"(, "scope": )", json_string(device.scope), "}");
}

std::string constant_json(const Constant& constant) {
  const bool is_known = constant.has_type();
  return text(R"({"dtype": )", is_known ? json_string(dtype_name(constant.type.dtype)) : "null",
              R"(, "shape": )", is_known ? list_text(constant.type.shape) : "null",
              R"(, "bytes": )", is_known ? text(constant.type.bytes()) : "null", R"(, "device": )",
              constant.device, R"(, "late_bound": )",
              constant.late_bound ? json_string(*constant.late_bound) : "null", "}");
}

std::string kernel_json(const Executable::Kernel& kernel) {
  const auto pair = [](const auto& item) {
    return text(json_string(item.first), ": ", json_string(item.second));
  };
  return text(R"({"name": )", json_string(kernel.name), R"(, "attributes": {)",
              with_commas(kernel.attributes, pair), "}}");
}

std::string function_json(const Executable& executable, const Function& function) {
  const auto instruction_json = [&](const Instruction& instruction) {
    const size_t position = &instruction - function.code.data();
    return text(R"({"opcode": ")", info_of(instruction.opcode).name, R"(", "fields": )",
                list_text(instruction.fields), R"(, "text": )",
                json_string(instruction_text(executable, function, position)), "}");
  };
  return text(R"({"name": )", json_string(function.name), R"(, "arity": )",
              function.parameters.size(), R"(, "parameters": )",
              json_list(function.parameters, json_string), R"(, "parameter_devices": )",
              list_text(function.parameter_devices), R"(, "registers": )", function.registers,
              R"(, "code": )", json_list(function.code, instruction_json), "}");
}

std::string statistics_json(const Executable& executable) {
  const Statistics statistics = statistics_of(executable);
  const auto pair = [](const auto& item) {
    return text("\"", info_of(item.first).name, "\": ", item.second);
  };
  return text(R"({"instructions": )", statistics.instructions, R"(, "constant_bytes": )",
              statistics.constant_bytes, R"(, "late_bound_constants": )", statistics.late_bound,
              R"(, "opcodes": {)", with_commas(statistics.opcodes, pair), "}}");
}

}  // namespace

std::string describe_executable(const Executable& executable) {
  const auto function = [&](const Function& it) { return function_json(executable, it); };
  return text(R"({"version": )", json_string(executable.version), R"(, "devices": )",
              json_list(executable.devices, device_json), R"(, "host_device": )",
              executable.host_device, R"(, "constants": )",
              json_list(executable.constants, constant_json), R"(, "kernels": )",
              json_list(executable.kernels, kernel_json), R"(, "functions": )",
              json_list(executable.functions, function), R"(, "statistics": )",
              statistics_json(executable), "}");
}

}  // namespace ferrule::formats
