// Models whose graphs and bytecode are written by tests, and whose kernels are mocks/kernels.cpp.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ferrule/gpu.hpp"
#include "ferrule/kernel.hpp"
#include "runtime/formats/assembler.hpp"
#include "runtime/formats/graph.hpp"
#include "runtime/formats/metadata.hpp"
#include "runtime/formats/params.hpp"
#include "tests/devices/mocks/cuda.hpp"
#include "tests/runtime/helpers.hpp"

namespace ferrule::test {

using formats::Assembler;
using formats::Register;
using Values = std::vector<float>;

/// Of the vectors in static models.
constexpr int64_t kLength = 5;

/// A vector on the host, which converts to a view of itself.
Floats vector_of(Values values);
/// `kLength` of one value.
Floats filled(float value);
/// The elements of a tensor on any device.
Values read(const Tensor& tensor);

/// A graph of vectors. Each has a storage id of its own, and the last is the result.
class GraphModel {
 public:
  explicit GraphModel(DLDeviceType gpu);

  size_t input(const std::string& name, DLDeviceType device);
  /// Each of its elements is 100.
  size_t weight(DLDeviceType device);
  size_t call(const std::string& function, const std::vector<size_t>& inputs, DLDeviceType device);

  const std::filesystem::path& save();
  Model load(const LoadOptions& options = {}) { return Model::load(save(), options); }

  formats::Graph graph;
  formats::Metadata metadata;

 private:
  size_t add(formats::Graph::Node node, DLDeviceType device);

  std::vector<formats::Param> params_;
  TemporaryFolder folder_;
};

/// x -> x + 200 + 200 + 100 + 100, in six launches. It takes and gives its tensors on the GPU.
Model load_chain(DLDeviceType gpu, const LoadOptions& options = {});

/// table, indices -> 10 table[10 table[indices]], in nodes that are called first and second.
Model load_lookup(DLDeviceType gpu);

/// gpu_accumulate, whose first input is assigned.
Kernel load_accumulate(DLDeviceType gpu);

/// Positions among a BytecodeModel's devices.
constexpr int64_t kOnHost = 0;
constexpr int64_t kOnGpu = 1;

/// Its `main` takes vectors of any length on the GPU. Its one constant is `kLength` of 100.
class BytecodeModel {
 public:
  BytecodeModel(DLDeviceType gpu, const std::vector<std::string>& inputs,
                const std::function<Register(Assembler&)>& body);

  const std::filesystem::path& save();
  Model load(const LoadOptions& options = {}) { return Model::load(save(), options); }

  formats::Executable executable;
  formats::Metadata metadata;

 private:
  TemporaryFolder folder_;
};

/// The position of a kernel in a BytecodeModel.
int64_t kernel_index(const std::string& name);

/// Calls a kernel, whose result is on `device` and has the shape of its last input.
Register call(Assembler& code, const std::string& kernel, const std::vector<Register>& inputs,
              int64_t device = kOnGpu);

/// Fails a test that misuses the mock of CUDA, or leaves anything in it.
class CudaTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static constexpr DLDevice kCuda{kDLCUDA, 0};
  mock::Controls& cuda = mock::controls();
};

/// Runs on the mock of CUDA, and on OpenCL where there is any.
class GpuTest : public CudaTest, public testing::WithParamInterface<DLDeviceType> {
 protected:
  void SetUp() override;

  static GpuDevice gpu() { return GpuDevice({GetParam(), FERRULE_DEFAULT_GPU}); }
  static Tensor upload(const DLTensor& tensor) { return copy_to(tensor, gpu().dlpack()); }

  const DLDeviceType type = GetParam();
};

#define ON_EACH_GPU(suite)                                               \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(kDLCUDA, kDLOpenCL), \
                           [](const auto& it) { return it.param == kDLCUDA ? "cuda" : "opencl"; })

}  // namespace ferrule::test
