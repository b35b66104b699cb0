// What is particular to OpenCL: choosing a device, and sharing a context and queues.
#include <cstdlib>

#include "runtime/devices/driver_library.hpp"
#include "runtime/devices/opencl_api.hpp"
#include "runtime/devices/probe.hpp"
#include "tests/devices/models.hpp"

namespace ferrule::test {
namespace {

using namespace runtime::devices::opencl;
using runtime::devices::Handle;
using runtime::devices::own;
using testing::Each;

constexpr const char* kVariable = "FERRULE_OPENCL_DEVICE";

class OpenCl : public GpuTest {
 protected:
  void TearDown() override {
    GpuTest::TearDown();
    choice_ ? setenv(kVariable, choice_->c_str(), 1) : unsetenv(kVariable);
  }

  static DeviceId device() { return list_devices().at(gpu().dlpack().device_id).id; }

  static Handle make_queue(void* context, uint64_t properties = 0) {
    return own(
        api().CreateCommandQueue(static_cast<Context>(context), device(), properties, nullptr),
        api().ReleaseCommandQueue);
  }

 private:
  const char* const given_ = std::getenv(kVariable);
  std::optional<std::string> choice_ = given_ != nullptr ? std::optional(given_) : std::nullopt;
};
INSTANTIATE_TEST_SUITE_P(, OpenCl, testing::Values(kDLOpenCL),
                         [](const auto&) { return "opencl"; });

TEST_P(OpenCl, TheFirstGpuIsPreferredUnlessTheVariableChooses) {
  const std::vector<DeviceInfo> devices{
      {nullptr, "Host"}, {nullptr, "Small 0", true}, {nullptr, "Large", true}};
  unsetenv(kVariable);
  EXPECT_EQ(preferred_device(devices), 1);
  EXPECT_EQ(preferred_device({devices[0]}), std::nullopt);
  for (const auto& [choice, position] : {std::pair("0", 0), {"arg", 2}, {"", 1}}) {
    setenv(kVariable, choice, 1);
    EXPECT_EQ(preferred_device(devices), position);
  }
  setenv(kVariable, "0", 1);
  EXPECT_TRUE(runtime::find_opencl_gpu());
  setenv(kVariable, "no such name", 1);
  EXPECT_FALSE(runtime::find_opencl_gpu());
  EXPECT_REFUSED(load_chain(type), "FERRULE_OPENCL_DEVICE is 'no such name', but must be");
  EXPECT_REFUSED(load_chain(type, {.device = {type, 99}}), "no opencl:99; this machine has 0 (");
  EXPECT_EQ(load_chain(type, {.device = {type, 0}}).device().device_id, 0);
}

TEST_P(OpenCl, AModelRunsInTheCallersContextAndQueue) {
  DeviceId id = device();
  const Handle context =
      own(api().CreateContext(nullptr, 1, &id, nullptr, nullptr, nullptr), api().ReleaseContext);
  const GpuDevice shared = GpuDevice::share_opencl(context.get(), id);
  EXPECT_EQ(shared.context(), context.get());
  EXPECT_EQ(GpuDevice::share_opencl(context.get(), id).get(), shared.get());

  const Handle queue = make_queue(context.get());
  auto* native_queue = static_cast<Queue>(queue.get());
  Floats values = filled(1);
  const size_t bytes = kLength * sizeof(float);
  Buffer buffer =
      api().CreateBuffer(static_cast<Context>(context.get()), kReadWrite, bytes, nullptr, nullptr);
  const Handle owner = own(buffer, api().ReleaseMemObject);
  DLTensor x = values;
  x.data = buffer;
  x.device = shared.dlpack();

  const Model model = load_chain(type, {.device = shared.dlpack()});
  const UseStream use(shared, queue.get());
  api().EnqueueWriteBuffer(native_queue, buffer, 0, 0, bytes, values.values.data(), 0, nullptr,
                           nullptr);
  const Tensor y = std::move(model.run({x})[0]);
  api().EnqueueReadBuffer(native_queue, static_cast<Buffer>(y.dlpack().data), kBlocking, 0, bytes,
                          values.values.data(), 0, nullptr, nullptr);
  EXPECT_THAT(values.values, Each(601));

  x.byte_offset = 16;
  EXPECT_REFUSED(model.run({x}), "input 'x' does not fit in its buffer");
  x.device = gpu().dlpack();
  EXPECT_REFUSED(load_chain(type).run({x}), "is not a buffer of the OpenCL context that Ferrule");
  EXPECT_REFUSED(UseStream(gpu(), queue.get()), "the queue is not for opencl:");
}

TEST_P(OpenCl, AQueueMustKeepItsOrder) {
  const Handle queue = make_queue(gpu().context(), kQueueOutOfOrder);
  if (queue.get() == nullptr) GTEST_SKIP() << "the device has no queues that run out of order";
  EXPECT_REFUSED(UseStream(gpu(), queue.get()), "runs its commands out of order");
}

TEST_P(OpenCl, RunsMoveFromQueueToQueue) {
  const Model model = load_chain(type);
  const Handle queues[] = {make_queue(gpu().context()), make_queue(gpu().context()), nullptr};
  Tensor x = upload(filled(0));
  for (int turn = 0; turn < 6; ++turn) {
    const StreamEvent ready = [&] {
      const UseStream use(gpu(), queues[(turn + 2) % 3].get());
      return gpu().record();
    }();
    const UseStream use(gpu(), queues[turn % 3].get());
    ready.await();
    x = std::move(model.run({x.dlpack()})[0]);
  }
  EXPECT_THAT(read(x), Each(3600));
}

using OpenClLimits = OpenCl;
INSTANTIATE_TEST_SUITE_P(, OpenClLimits, testing::Values(kDLOpenCL),
                         [](const auto&) { return "opencl"; });

TEST_P(OpenClLimits, ExhaustedMemory) {
  const Model model =
      BytecodeModel(type, {"x"}, [](Assembler& code) {
        code.alloc_storage(code.load_integer(int64_t{1} << 39), dlpack_type<float>(), kOnGpu);
        return 0;
      }).load({.max_memory_bytes = UINT64_MAX});
  EXPECT_REFUSED(model.run({filled(1)}),
                 "the GPU has no room for 549755813888 more bytes: opencl:");
  EXPECT_THAT(floats(load_chain(type).run({filled(1)})[0]), Each(601));
}

}  // namespace
}  // namespace ferrule::test
