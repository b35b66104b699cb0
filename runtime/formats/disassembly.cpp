#include "runtime/formats/disassembly.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "runtime/formats/json.hpp"
#include "runtime/formats/opcodes.hpp"

namespace ferrule::formats {
namespace {

using Constant = Executable::Constant;
using Function = Executable::Function;

constexpr size_t kMaxShownElements = 8;
constexpr size_t kMaxShownLength = 256;

template <class Items, class Show>
std::string joined(const Items& items, const Show& show) {
  std::string result;
  const char* separator = "";
  for (const auto& item : items) result += text(std::exchange(separator, ", "), show(item));
  return result;
}

/// Names come from files, and must not be able to break a line or steer a terminal.
std::string shown(std::string_view name) {
  const std::string quoted = json_string(name.substr(0, kMaxShownLength));
  return quoted.substr(1, quoted.size() - 2) + (name.size() > kMaxShownLength ? "..." : "");
}

std::string number_text(int64_t value) { return text(value); }

template <class T>
std::string elements_text(Bytes data) {
  std::vector<T> elements(data.size() / sizeof(T));
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = Reader(data, i * sizeof(T)).read<T>();
  return joined(elements, [](T element) {
    std::array<char, 32> digits{};
    return std::string(digits.begin(), std::to_chars(digits.begin(), digits.end(), element).ptr);
  });
}

/// Empty for a constant that is large, or of a type that is rarely small.
std::string value_text(const Constant& constant) {
  const TensorType& type = constant.type;
  if (constant.late_bound || type.bytes() > kMaxShownElements * type.element_bytes()) return "";
  const std::string_view name = dtype_name(type.dtype);
  const auto show = name == "int64"                     ? elements_text<int64_t>
                    : name == "int32"                   ? elements_text<int32_t>
                    : name == "float32"                 ? elements_text<float>
                    : name == "float64"                 ? elements_text<double>
                    : name == "uint8" || name == "bool" ? elements_text<uint8_t>
                                                        : nullptr;
  if (show == nullptr) return "";
  return type.shape.empty() ? show(constant.data) : text("[", show(constant.data), "]");
}

bool has_type(const Constant& constant) { return !constant.late_bound || constant.checksum; }

std::string constant_text(const Constant& constant) {
  const std::string value = value_text(constant);
  std::string result = has_type(constant) ? constant.type.to_text() : "";
  if (!value.empty()) result += " = " + value;
  if (constant.late_bound) {
    result += text(result.empty() ? "" : ", ", "late-bound as ", shown(*constant.late_bound));
  }
  return result;
}

std::string field_text(const Executable& executable, const Instruction& instruction,
                       size_t position, size_t field) {
  const int64_t value = instruction.fields[field];
  switch (info_of(instruction.opcode).kind(field)) {
    case Field::Size:
      if (!list_of(instruction).empty()) return list_text(list_of(instruction));
      [[fallthrough]];
    case Field::Source:
    case Field::Result: return text("$", value);
    case Field::Function: return "@" + shown(executable.functions[value].name);
    case Field::Kernel: return shown(executable.kernels[value].name);
    case Field::Constant:
      return text("const[", value, "] (", constant_text(executable.constants[value]), ")");
    case Field::Device: return text("device ", value);
    case Field::Jump: return text(position + value);
    case Field::TypeCode: return dtype_name(dtype_at(instruction, field));
    default: return text(value);
  }
}

std::string signature_text(const Function& function) {
  return text("@", shown(function.name), "(", joined(function.parameters, shown), ")");
}

struct Statistics {
  explicit Statistics(const Executable& executable) {
    for (const Function& function : executable.functions) {
      instructions += function.code.size();
      for (const Instruction& instruction : function.code) ++opcodes[instruction.opcode];
    }
    for (const Constant& constant : executable.constants) {
      constant_bytes += constant.data.size();
      if (constant.late_bound) ++late_bound;
    }
  }

  size_t instructions = 0;
  size_t constant_bytes = 0;  ///< Of those that are not late-bound.
  size_t late_bound = 0;
  std::map<Opcode, size_t> opcodes;
};

template <class Items, class Show>
std::string json_list(const Items& items, const Show& show) {
  return "[" + joined(items, show) + "]";
}

std::string device_json(const Executable::Device& device) {
  return text(R"({"type": )", device.type, R"(, "name": )",
              json_string(device_type_name(device.type)), R"(, "id": )", device.id,
              R"(, "scope": )", json_string(device.scope), "}");
}

std::string constant_json(const Constant& constant) {
  const bool is_known = has_type(constant);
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
              joined(kernel.attributes, pair), "}}");
}

std::string function_json(const Executable& executable, const Function& function) {
  const auto instruction_json = [&](const Instruction& instruction) {
    const size_t position = &instruction - function.code.data();
    return text(R"({"opcode": ")", info_of(instruction.opcode).name, R"(", "fields": )",
                json_list(instruction.fields, number_text), R"(, "text": )",
                json_string(instruction_text(executable, function, position)), "}");
  };
  return text(R"({"name": )", json_string(function.name), R"(, "arity": )",
              function.parameters.size(), R"(, "parameters": )",
              json_list(function.parameters, json_string), R"(, "parameter_devices": )",
              list_text(function.parameter_devices), R"(, "registers": )", function.registers,
              R"(, "code": )", json_list(function.code, instruction_json), "}");
}

std::string statistics_json(const Executable& executable) {
  const Statistics statistics(executable);
  const auto pair = [](const auto& item) {
    return text("\"", info_of(item.first).name, "\": ", item.second);
  };
  return text(R"({"instructions": )", statistics.instructions, R"(, "constant_bytes": )",
              statistics.constant_bytes, R"(, "late_bound_constants": )", statistics.late_bound,
              R"(, "opcodes": {)", joined(statistics.opcodes, pair), "}}");
}

}  // namespace

std::string device_type_name(int32_t type) {
  switch (type) {
    case kDLCPU: return "cpu";
    case kDLCUDA: return "cuda";
    case kDLCUDAHost: return "cuda_host";
    case kDLOpenCL: return "opencl";
    case kDLVulkan: return "vulkan";
    case kDLMetal: return "metal";
    case kDLROCM: return "rocm";
    case kDLExtDev: return "ext_dev";
    default: return text(type);
  }
}

std::string instruction_text(const Executable& executable, const Function& function,
                             size_t position) {
  const Instruction& instruction = function.code[position];
  const OpcodeInfo& info = info_of(instruction.opcode);
  const auto fields = [&](size_t begin, size_t end) {
    std::string result;
    for (size_t i = begin; i < end; ++i) {
      result += text(i == begin ? "" : ", ", field_text(executable, instruction, position, i));
    }
    return result;
  };
  const size_t end = instruction.fields.size();
  const size_t outputs = std::ranges::find(info.fields, Field::Outputs) - info.fields.begin();
  const size_t first_output =
      outputs < info.fields.size() ? end - instruction.fields[outputs] : end;

  std::string result;
  for (size_t i = 0; i < info.syntax.size(); ++i) {
    if (info.syntax[i] != '%') {
      result += info.syntax[i];
      continue;
    }
    const char what = info.syntax[++i];
    result += what == '*'   ? fields(info.fields.size(), first_output)
              : what == '>' ? fields(first_output, end)
                            : field_text(executable, instruction, position, what - '0');
  }
  return result;
}

std::string disassemble(const Executable& executable) {
  std::string result;
  for (size_t index = 0; index < executable.functions.size(); ++index) {
    const Function& function = executable.functions[index];
    result += text(index == 0 ? "" : "\n", "function ", index, ": ", signature_text(function), ", ",
                   counted(function.registers, "register"), "\n");
    const size_t width = text(function.code.size() - 1).size() + 2;
    for (size_t i = 0; i < function.code.size(); ++i) {
      result += text(std::string(width - text(i).size(), ' '), i, "  ",
                     instruction_text(executable, function, i), "\n");
    }
  }
  return result;
}

std::string list_constants(const Executable& executable) {
  std::string result;
  for (size_t i = 0; i < executable.constants.size(); ++i) {
    const Constant& constant = executable.constants[i];
    result +=
        text("const[", i, "] on device ", constant.device, ": ", constant_text(constant), "\n");
  }
  return result;
}

std::string list_devices(const Executable& executable) {
  std::string result;
  for (size_t i = 0; i < executable.devices.size(); ++i) {
    const auto& [type, id, scope] = executable.devices[i];
    result += text("device ", i, ": ", device_type_name(type), "(", id, ")",
                   scope.empty() ? "" : ", scope " + shown(scope),
                   i == executable.host_device ? ", the host" : "", "\n");
  }
  return result;
}

std::string list_kernels(const Executable& executable) {
  std::string result;
  for (size_t i = 0; i < executable.kernels.size(); ++i) {
    result += text("kernel ", i, ": ", shown(executable.kernels[i].name));
    for (const auto& [key, value] : executable.kernels[i].attributes) {
      result += text(", ", shown(key), "=", shown(value));
    }
    result += "\n";
  }
  return result;
}

std::string list_statistics(const Executable& executable) {
  const Statistics statistics(executable);
  const auto opcode = [](const auto& item) {
    return text(item.second, " ", info_of(item.first).name);
  };
  const auto name = [](const Executable::Kernel& kernel) { return shown(kernel.name); };
  const std::string code = text("globals: ", executable.functions.size(), " (",
                                joined(executable.functions, signature_text), ")\n",  //
                                "instructions: ", statistics.instructions, " (",
                                joined(statistics.opcodes, opcode), ")\n");
  return text("version: ", shown(executable.version), "\n", code,  //
              "constants: ", executable.constants.size(), " (", statistics.constant_bytes, " bytes",
              statistics.late_bound > 0 ? text(", and ", statistics.late_bound, " late-bound") : "",
              ")\n",  //
              "kernels: ", executable.kernels.size(), " (", joined(executable.kernels, name), ")\n",
              "devices: ", executable.devices.size(), "\n");
}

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
