#include "tests/devices/models.hpp"

#include <algorithm>

#include "runtime/formats/header.hpp"

namespace ferrule::test {
namespace {

using formats::Graph;
using formats::Metadata;

const formats::TensorType kVector{dlpack_type<float>(), {kLength}};
const Values kHundreds(kLength, 100);
const std::vector<std::string> kKernels{"gpu_add",    "gpu_add_twice", "gpu_take",
                                        "gpu_broken", "host_negate",   "host_bytes"};

Metadata metadata_for(DLDeviceType gpu, const std::vector<std::string>& kernels = kKernels) {
  Metadata metadata{.name = "mock", .device_type = gpu, .device_architecture = 80};
  for (const std::string& name : kernels)
    metadata.kernels.push_back({.symbol = name, .is_on_gpu = name.starts_with("gpu")});
  return metadata;
}

std::vector<std::byte> library_with(const Metadata& metadata) {
  const MappedFile file(MOCK_GPU_KERNELS);
  const std::string json = write_metadata(metadata);
  formats::Writer writer;
  writer.append(file.bytes());
  writer.append(bytes_of(json));
  std::vector<std::byte> library = writer.finish();
  seal(library, formats::Header{.file_bytes = library.size(),
                                .weights = {library.size(), 0},
                                .levels = {{"mock", {}, {file.bytes().size(), json.size()}}}});
  return library;
}

}  // namespace

Floats vector_of(Values values) { return {{std::ssize(values)}, std::move(values)}; }

Floats filled(float value) { return vector_of(Values(kLength, value)); }

Values read(const Tensor& tensor) { return floats(to_host(tensor)); }

GraphModel::GraphModel(DLDeviceType gpu) : metadata(metadata_for(gpu)) {}

size_t GraphModel::add(Graph::Node node, DLDeviceType device) {
  graph.nodes.push_back(std::move(node));
  graph.entries.push_back({kVector, std::ssize(graph.entries), formats::kNoOffset, device});
  graph.node_row_ptr.push_back(graph.entries.size());
  graph.heads = {{graph.nodes.size() - 1}};
  return graph.nodes.size() - 1;
}

size_t GraphModel::input(const std::string& name, DLDeviceType device) {
  metadata.inputs.push_back({name, kVector});
  graph.arg_nodes.push_back(graph.nodes.size());
  return add({name}, device);
}

size_t GraphModel::weight(DLDeviceType device) {
  params_.push_back({text("p", params_.size()), kVector, std::as_bytes(std::span(kHundreds))});
  graph.arg_nodes.push_back(graph.nodes.size());
  return add({params_.back().name}, device);
}

size_t GraphModel::call(const std::string& function, const std::vector<size_t>& inputs,
                        DLDeviceType device) {
  Graph::Node node{text(function, "_", graph.nodes.size()),
                   true,
                   {{"func_name", function},
                    {"num_inputs", text(inputs.size())},
                    {"num_outputs", "1"},
                    {"flatten_data", "0"}}};
  for (const size_t input : inputs) node.inputs.push_back({input});
  return add(std::move(node), device);
}

const std::filesystem::path& GraphModel::save() {
  metadata.outputs.clear();
  for (size_t i = 0; i < graph.heads.size(); ++i)
    metadata.outputs.push_back({text("y", i), kVector});
  write_file(folder_ / "kernels.so", library_with(metadata));
  write_file(folder_ / "graph.json", write_graph(graph));
  write_file(folder_ / "params.bin", write_params(params_));
  return folder_.path();
}

Model load_chain(DLDeviceType gpu, const LoadOptions& options) {
  GraphModel model(gpu);
  size_t x = model.input("x", gpu);
  const size_t weight = model.weight(gpu);
  for (const char* kernel : {"gpu_add_twice", "gpu_add_twice", "gpu_add", "gpu_add"})
    x = model.call(kernel, {x, weight}, gpu);
  return model.load(options);
}

Model load_lookup(DLDeviceType gpu) {
  GraphModel model(gpu);
  const size_t table = model.input("table", gpu);
  size_t indices = model.input("indices", gpu);
  for (const char* name : {"first", "second"}) {
    indices = model.call("gpu_take", {table, indices}, gpu);
    model.graph.nodes.back().name = name;
  }
  return model.load();
}

Kernel load_accumulate(DLDeviceType gpu) {
  Metadata metadata = metadata_for(gpu, {"gpu_accumulate"});
  metadata.is_kernel = true;
  metadata.inputs = {{.name = "a", .type = kVector, .is_assigned = true}, {"b", kVector}};
  metadata.outputs = {{"y", kVector}};
  return Kernel::load_bytes(library_with(metadata));
}

BytecodeModel::BytecodeModel(DLDeviceType gpu, const std::vector<std::string>& inputs,
                             const std::function<Register(Assembler&)>& body)
    : metadata(metadata_for(gpu)) {
  const formats::TensorType any_vector{kVector.dtype, {formats::kFreeExtent}};
  metadata.is_bytecode = true;
  for (const std::string& name : inputs) metadata.inputs.push_back({name, any_vector});
  metadata.outputs = {{"y", any_vector}};

  Assembler code("main", inputs);
  code.ret(body(code));
  executable.devices = {{kDLCPU}, {gpu}};
  executable.constants = {
      {.type = kVector, .data = std::as_bytes(std::span(kHundreds)), .device = kOnGpu}};
  for (const std::string& name : kKernels) executable.kernels.push_back({name});
  executable.functions = {std::move(code).finish()};
  executable.functions[0].parameter_devices.assign(inputs.size(), kOnGpu);
}

const std::filesystem::path& BytecodeModel::save() {
  write_file(folder_ / "kernels.so", library_with(metadata));
  write_file(folder_ / "code.ro", write_executable(executable));
  return folder_.path();
}

int64_t kernel_index(const std::string& name) {
  return std::ranges::find(kKernels, name) - kKernels.begin();
}

Register call(Assembler& code, const std::string& kernel, const std::vector<Register>& inputs,
              int64_t device) {
  constexpr DLDataType kInt64 = dlpack_type<int64_t>();
  const Register zero = code.load_integer(0);
  const Register shape = code.shape_of(inputs.back());
  const Register bytes =
      code.alloc_tensor(code.alloc_storage(code.load_integer(8), kInt64), zero, {kInt64, {}});
  code.invoke_packed(kernel_index("host_bytes"), {shape}, {bytes});
  const Register storage = code.alloc_storage(bytes, kVector.dtype, device);
  const Register result = code.alloc_tensor(storage, zero, shape, kVector.dtype);
  code.kill(storage);
  code.invoke_packed(kernel_index(kernel), inputs, {result});
  return result;
}

void CudaTest::SetUp() {
  cuda = {.own_code = cuda.own_code, .objects = cuda.objects, .queued = cuda.queued};
}

void CudaTest::TearDown() {
  EXPECT_THAT(cuda.misuses, testing::IsEmpty());
  EXPECT_EQ(std::exchange(cuda.objects, 0), 0);
  EXPECT_EQ(mock::context_depth(), 0);
}

void GpuTest::SetUp() {
  CudaTest::SetUp();
  try {
    gpu();
  } catch (const Error& error) {
    const std::string_view reason = error.what();
    if (!reason.starts_with("OpenCL is not installed") && !reason.starts_with("OpenCL finds no"))
      throw;
    GTEST_SKIP() << error.what();
  }
}

}  // namespace ferrule::test
