#include "runtime/formats/disassembly.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "runtime/formats/json.hpp"
#include "runtime/formats/opcodes.hpp"

namespace ferrule::formats {
namespace {

using Constant = Executable::Constant;
using Function = Executable::Function;

constexpr size_t kMaxShownElements = 8;
constexpr size_t kMaxShownLength = 256;

/// Names come from files, and must not be able to break a line or steer a terminal.
std::string shown(std::string_view name) {
  const std::string quoted = json_string(name.substr(0, kMaxShownLength));
  return quoted.substr(1, quoted.size() - 2) + (name.size() > kMaxShownLength ? "..." : "");
}

template <class T>
std::string elements_text(Bytes data) {
  std::vector<T> elements(data.size() / sizeof(T));
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = Reader(data, i * sizeof(T)).read<T>();
  return with_commas(elements, [](T element) {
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

std::string constant_text(const Constant& constant) {
  const std::string value = value_text(constant);
  std::string result = constant.has_type() ? constant.type.to_text() : "";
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
  return text("@", shown(function.name), "(", with_commas(function.parameters, shown), ")");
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
  const Statistics statistics = statistics_of(executable);
  const auto opcode = [](const auto& item) {
    return text(item.second, " ", info_of(item.first).name);
  };
  const auto name = [](const Executable::Kernel& kernel) { return shown(kernel.name); };
  const std::string code = text("globals: ", executable.functions.size(), " (",
                                with_commas(executable.functions, signature_text), ")\n",  //
                                "instructions: ", statistics.instructions, " (",
                                with_commas(statistics.opcodes, opcode), ")\n");
  return text("version: ", shown(executable.version), "\n", code,  //
              "constants: ", executable.constants.size(), " (", statistics.constant_bytes, " bytes",
              statistics.late_bound > 0 ? text(", and ", statistics.late_bound, " late-bound") : "",
              ")\n",  //
              "kernels: ", executable.kernels.size(), " (", with_commas(executable.kernels, name),
              ")\n", "devices: ", executable.devices.size(), "\n");
}

}  // namespace ferrule::formats
