// Firmware as a module of the C runtime. Each step is a kernel of the graph, with its weights
// linked in. A band's inner tensors and a step's scratch are its workspace.
#include "emit/assembly.hpp"
#include "emit/firmware/files.hpp"
#include "emit/firmware/text.hpp"
#include "emit/graph_module.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::firmware {
namespace {

using Texts = std::vector<std::string>;

constexpr std::string_view kFile =
    R"c(/* A part of {name}.c, if FERRULE_WITH_CRT is defined: its steps as kernels for Ferrule's C runtime. */
#include <ferrule/crt.h>

typedef struct {{
  u8 code, bits;
  i64 elements;
}} Operand;

static bool is_operand(const DLTensor* tensor, const Operand* wanted) {{
  i64 elements = 1;
  for (int axis = tensor->ndim; axis-- > 0; elements *= tensor->shape[axis]) {{
    if (tensor->strides && tensor->shape[axis] > 1 && tensor->strides[axis] != elements) return false;
  }}
  return tensor->dtype.code == wanted->code && tensor->dtype.bits == wanted->bits &&
         tensor->dtype.lanes == 1 && elements == wanted->elements;
}}

/* Finds the address of each tensor, and then of the workspace. */
static int enter(const TVMValue* values, const int* codes, int count, const Operand* operands,
                 int wanted, u32 workspace_bytes, void** at) {{
  bool fits = count == wanted;
  for (int k = 0; fits && k < count; ++k) {{
    const DLTensor* tensor = (const DLTensor*)values[k].v_handle;
    fits = (codes[k] == kTVMDLTensorHandle || codes[k] == kTVMNDArrayHandle) &&
           is_operand(tensor, &operands[k]);
    if (fits) at[k] = AT(tensor->data, tensor->byte_offset);
  }}
  if (fits) at[wanted] = TVMBackendAllocWorkspace(kDLCPU, 0, workspace_bytes, kDLUInt, 8);
  if (fits && at[wanted]) return 0;
  TVMAPISetLastError(fits ? "{name}: there is no memory for a kernel's workspace"
                          : "{name}: a kernel was given other tensors than it was compiled for");
  return -1;
}}

static int leave(int status, void* workspace) {{
  static const char* const complaints[] = {complaints};
  TVMBackendFreeWorkspace(kDLCPU, 0, workspace);
  if (status != 0) TVMAPISetLastError(complaints[status]);
  return status != 0 ? -1 : 0;
}}
{kernels}
static const TVMBackendPackedCFunc kernels[] = {functions};
static const char kernel_names[] = {names};
static const TVMFuncRegistry registry = {{kernel_names, kernels}};

#ifdef __cplusplus
extern "C" {{
#endif

extern const TVMModule {prefix}module;
const TVMModule {prefix}module = {{&registry}};

extern const char {prefix}graph[];
const char {prefix}graph[] = {graph};

/* In a program with several models, the first one's stands. */
#ifdef __GNUC__
__attribute__((weak)) const TVMModule* TVMSystemLibEntryPoint(void) {{ return &{prefix}module; }}
#endif

#ifdef __cplusplus
}}
#endif
)c";

constexpr std::string_view kKernel = R"c(
static int kernel_{number}(TVMValue* values, int* codes, int count, TVMValue* result, int* result_code,
                    void* resource) {{
  static const Operand operands[] = {{{operands}}};
  void* at[{count} + 1];
  (void)result, (void)result_code, (void)resource;
  if (enter(values, codes, count, operands, {count}, {workspace}, at) != 0) return -1;
  return leave(step_{number}({arguments}), at[{count}]);
}}
)c";

std::string symbol_of(const Network& network, size_t step) {
  return fmt::format("{}step_{}", symbol_prefix(network.name), step);
}

/// As a list, since C limits the length of a string.
std::string characters(std::string_view text) {
  Texts items;
  for (const unsigned char c : text)
    items.push_back(c < 128 ? fmt::format("{:d}", c) : fmt::format("'\\{:o}'", c));
  items.emplace_back("0");
  return initializer(items);
}

std::string define_kernel(const Firmware& firmware, size_t number) {
  const Code::StepFunction& function = firmware.code.steps[number];
  const Step& step = firmware.plan.steps[number];
  Texts operands;
  Texts arguments;
  for (const TensorId id : joined(function.inputs, function.outputs)) {
    const Network::Tensor& tensor = firmware.network.tensors[id];
    const DLDataType type = to_dlpack(tensor.dtype);
    arguments.push_back(fmt::format("at[{}]", operands.size()));
    operands.push_back(
        fmt::format("{{{}, {}, {}}}", type.code, type.bits, element_count(tensor.shape)));
  }
  int64_t workspace = 0;
  const auto reserve = [&](int64_t bytes) {
    arguments.push_back(fmt::format("AT(at[{}], {})", operands.size(), workspace));
    workspace += round_up(bytes, kAlignment);
  };
  for (const TensorId id : function.inner) reserve(step.bytes_of(firmware.network, id));
  if (step.scratch_bytes > 0) reserve(step.scratch_bytes);
  return fmt::format(kKernel, fmt::arg("number", number), fmt::arg("count", operands.size()),
                     fmt::arg("operands", fmt::join(operands, ", ")),
                     fmt::arg("workspace", std::max(workspace, kAlignment)),
                     fmt::arg("arguments", fmt::join(arguments, ", ")));
}

}  // namespace

std::string write_graph(const Firmware& firmware) {
  const Network& network = firmware.network;
  Program program;
  std::map<TensorId, Program::TensorId> numbers;
  const auto number_of = [&](TensorId id) {
    const auto [entry, is_new] = numbers.try_emplace(id, program.tensors.size());
    if (is_new) program.tensors.push_back({network.tensors[id].dtype, network.tensors[id].shape});
    return entry->second;
  };
  const auto add_ports = [&](const std::vector<Network::Port>& from,
                             std::vector<Program::Port>& to) {
    for (const Network::Port& port : from) {
      to.push_back({port.name, number_of(port.tensor)});
      program.tensors[to.back().tensor].shape = port.shape;
    }
  };
  add_ports(network.inputs, program.inputs);
  for (const Code::StepFunction& step : firmware.code.steps) {
    Program::Call& call = program.calls.emplace_back(static_cast<int>(program.kernels.size()));
    program.kernels.push_back({symbol_of(network, program.kernels.size())});
    for (const TensorId input : step.inputs) call.inputs.push_back(number_of(input));
    for (const TensorId output : step.outputs) call.outputs.push_back(number_of(output));
  }
  add_ports(network.outputs, program.outputs);
  return formats::write_graph(generate_graph(program, network.name).graph);
}

std::string write_crt_module(const Firmware& firmware, const std::string& graph) {
  const size_t count = firmware.code.steps.size();
  if (count > UINT16_MAX)
    fail("the model has {} layers, but C is written for at most {}", count, UINT16_MAX);
  std::string kernels;
  Texts functions;
  std::string names{static_cast<char>(count % 256), static_cast<char>(count / 256)};
  for (size_t step = 0; step < count; ++step) {
    kernels += define_kernel(firmware, step);
    functions.push_back(fmt::format("kernel_{}", step));
    names += symbol_of(firmware.network, step) + '\0';
  }
  Texts complaints{"\"\""};
  for (const std::string& complaint : firmware.code.complaints)
    complaints.push_back(string_literal(complaint));
  return fmt::format(kFile, fmt::arg("name", firmware.network.name),
                     fmt::arg("prefix", symbol_prefix(firmware.network.name)),
                     fmt::arg("complaints", initializer(complaints, 2)),
                     fmt::arg("kernels", kernels), fmt::arg("functions", initializer(functions)),
                     fmt::arg("names", characters(names)), fmt::arg("graph", characters(graph)));
}

}  // namespace ferrule::firmware
