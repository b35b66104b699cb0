// What goes wrong with GPUs. CudaTest checks that none of it leaks.
#include "runtime/devices/cuda_api.hpp"
#include "tests/devices/models.hpp"

namespace ferrule::test {
namespace {

namespace driver = runtime::devices::cuda;
using testing::AllOf;
using testing::Each;

/// No test opens it, so each attempt asks the driver.
constexpr LoadOptions kUnopened{.device = {kDLCUDA, 7}};

Register doubling(Assembler& code) { return call(code, "gpu_add_twice", {0, 0}); }

using CudaFailure = CudaTest;

TEST_F(CudaFailure, NoDevice) {
  EXPECT_REFUSED(load_chain(kDLCUDA, kUnopened), "there is no cuda:7: this machine has 4 CUDA");
  cuda.start_status = driver::kNoDevice;
  EXPECT_REFUSED(load_chain(kDLCUDA, kUnopened), "finds no GPU; check nvidia-smi");
  cuda.start_status = driver::kStubLibrary;
  EXPECT_REFUSED(load_chain(kDLCUDA, kUnopened), "there is no CUDA driver");
}

TEST_F(CudaFailure, TheWrongKindOfDevice) {
  EXPECT_REFUSED(load_chain(kDLCUDA, {.device = {kDLOpenCL, 0}}),
                 "compiled for cuda, not for opencl:0");
  EXPECT_REFUSED(GpuDevice({kDLVulkan, 0}), "type 7 is not a GPU that Ferrule can use");
}

TEST_F(CudaFailure, TheWrongArchitectureIsRefusedAtLoad) {
  const LoadOptions old{.device = {kDLCUDA, 2}};
  constexpr const char* kAdvice = "(Mock) is sm_75; compile it with the target cuda:sm_75";
  EXPECT_REFUSED(load_chain(kDLCUDA, old), kAdvice);
  EXPECT_REFUSED(BytecodeModel(kDLCUDA, {"x"}, doubling).load(old), kAdvice);
}

TEST_F(CudaFailure, ADriverTooOldForTheCode) {
  const Model model = load_chain(kDLCUDA);
  cuda.load_status = driver::kUnsupportedPtx;
  EXPECT_REFUSED(model.run({filled(1)}), "CUDA 12.2, cannot load its code (error 222); update the");
  cuda.load_status = driver::kSuccess;
  EXPECT_THAT(floats(model.run({filled(1)})[0]), Each(601));
}

TEST_F(CudaFailure, ExhaustedMemory) {
  cuda.memory_bytes = 30;
  EXPECT_THAT(error_of([] { load_chain(kDLCUDA); }),
              AllOf(HasSubstr("the GPU has no room for"), HasSubstr("has 10 of its 30 bytes free"),
                    HasSubstr("use a smaller model")));
  cuda.memory_bytes = 100'000;
  const Model model = BytecodeModel(kDLCUDA, {"x"}, doubling).load();
  // There is no room for the input, the result and the scratch memory in turn.
  for (const size_t length : {30'000, 20'000, 10'000})
    EXPECT_REFUSED(model.run({vector_of(Values(length, 1))}), "the GPU has no room for");
  EXPECT_THAT(floats(model.run({vector_of(Values(7'000, 1))})[0]), Each(3));
}

TEST_F(CudaFailure, TensorsAndStreamsOfAnotherDevice) {
  const Model model = load_chain(kDLCUDA);
  const Tensor elsewhere = copy_to(filled(1), {kDLCUDA, 1});
  EXPECT_REFUSED(model.run({elsewhere.dlpack()}),
                 "input 'x' is on cuda:1, but the model runs on cuda:0; load it for that device");
  DLTensor mislabelled = elsewhere.dlpack();
  mislabelled.device = kCuda;
  EXPECT_REFUSED(model.run({mislabelled}), "is in the memory of another GPU");
  Floats on_host = filled(1);
  mislabelled.data = on_host.values.data();
  EXPECT_REFUSED(model.run({mislabelled}), "input 'x' is not in memory that CUDA knows of");

  void* stream = mock::make_stream(1);
  EXPECT_REFUSED(UseStream(GpuDevice(kCuda), stream), "not in the primary context of cuda:0");
  mock::finish_stream(stream);
}

/// Fails each call of the driver in turn. After any that does not stop it loading, the model runs.
template <class Load>
void fail_each_call(const Load& load, const Floats& x, float expected) {
  mock::Controls& cuda = mock::controls();
  const GpuDevice gpu({kDLCUDA, 0});
  int errors = 0;
  for (int call = 1;; ++call) {
    SCOPED_TRACE(call);
    std::optional<Model> model;
    std::optional<Tensor> on_gpu = copy_to(x, gpu.dlpack());
    cuda.calls_until_failure = call;
    try {
      model = load();
      for (int turn = 0; turn < 2; ++turn) EXPECT_THAT(floats(model->run({x})[0]), Each(expected));
      model->profile({x});
      const UseStream use(gpu, gpu.default_stream());
      EXPECT_THAT(read(model->run({on_gpu->dlpack()})[0]), Each(expected));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("CUDA"));
      ++errors;
    }
    const bool has_failed = std::exchange(cuda.calls_until_failure, 0) == 0;
    if (model) {
      EXPECT_THAT(floats(model->run({x})[0]), Each(expected));
    }
    model.reset();
    on_gpu.reset();
    ASSERT_EQ(cuda.objects, 0);
    if (!has_failed) break;
  }
  EXPECT_GT(errors, 50);
}

TEST_F(CudaFailure, EachCallOfAGraph) {
  GraphModel source(kDLCUDA);
  const size_t x = source.input("x", kDLCUDA);
  const size_t tripled = source.call("gpu_add_twice", {x, x}, kDLCUDA);
  const size_t taken = source.call("gpu_take", {source.weight(kDLCUDA), tripled}, kDLCUDA);
  source.call("gpu_add", {taken, x}, kDLCUDA);
  const std::filesystem::path& folder = source.save();
  fail_each_call([&] { return Model::load(folder, {1}); }, filled(1), 1001);
}

TEST_F(CudaFailure, EachCallOfBytecode) {
  BytecodeModel source(kDLCUDA, {"x"}, [](Assembler& code) {
    return call(code, "gpu_take", {code.load_constant(0, kOnGpu), doubling(code)});
  });
  const std::filesystem::path& folder = source.save();
  fail_each_call([&] { return Model::load(folder, {1}); }, filled(1), 1000);
}

using GpuFailure = GpuTest;
ON_EACH_GPU(GpuFailure);

TEST_P(GpuFailure, AProgramThatCannotBeLoaded) {
  GraphModel source(type);
  const size_t x = source.input("x", type);
  source.call("gpu_broken", {source.call("gpu_add", {x, x}, type)}, type);
  EXPECT_THAT(error_of([&] { source.load().run({filled(1)}); }),
              AllOf(HasSubstr("kernel 'gpu_broken_2' failed"),
                    HasSubstr(type == kDLCUDA ? "could not find a kernel" : "nonsense")));
}

}  // namespace
}  // namespace ferrule::test
