// Graphs and composite kernels on a GPU.
#include "ferrule/graph.hpp"

#include <thread>

#include "tests/devices/models.hpp"

namespace ferrule::test {
namespace {

using testing::Each;

using GpuGraph = GpuTest;
ON_EACH_GPU(GpuGraph);

TEST_P(GpuGraph, RunsFromHostToHost) {
  const Model model = load_chain(type);
  EXPECT_EQ(model.device().device_type, type);
  for (const float x : {1.F, 2.F, 3.F, 4.F})
    EXPECT_THAT(floats(model.run({filled(x)})[0]), Each(x + 600));
}

TEST_P(GpuGraph, CrossesDevices) {
  GraphModel source(type);
  const size_t x = source.input("x", kDLCPU);
  const size_t weight = source.weight(type);
  size_t y = source.call("host_negate", {x}, kDLCPU);
  y = source.call("gpu_add", {source.call("__copy", {y}, type), weight}, type);
  const size_t on_gpu = y;
  y = source.call("host_negate", {source.call("__copy", {y}, kDLCPU)}, kDLCPU);
  source.graph.heads = {{y}, {on_gpu}, {on_gpu}, {x}, {weight}};
  const Model model = source.load();

  const Tensor uploaded = upload(filled(1));
  const Floats on_host = filled(1);
  for (const DLTensor& input : {DLTensor(on_host), uploaded.dlpack()}) {
    Values firsts;
    for (const Tensor& result : model.run({input})) {
      EXPECT_EQ(result.device().device_type, input.device.device_type);
      firsts.push_back(read(result)[0]);
    }
    EXPECT_THAT(firsts, ElementsAre(-99, 99, 99, 1, 100));
  }
}

TEST_P(GpuGraph, ResultsOnTheGpuOutliveTheModel) {
  const Tensor result = std::move(load_chain(type).run({upload(filled(1)).dlpack()})[0]);
  EXPECT_REFUSED(result.elements<float>(), "the tensor is on a GPU");
  EXPECT_THAT(read(result), Each(601));
}

TEST_P(GpuGraph, TakesStridedAndMisalignedTensors) {
  const Model model = load_chain(type);
  const Tensor numbers = upload(vector_of({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  int64_t length = kLength;
  const auto run = [&](int64_t first, int64_t stride) {
    DLTensor view = numbers.dlpack();
    view.shape = &length;
    view.strides = &stride;
    view.byte_offset = first * sizeof(float);
    return read(model.run({view})[0]);
  };
  EXPECT_THAT(run(4, 1), ElementsAre(604, 605, 606, 607, 608));
  EXPECT_THAT(run(1, 1), ElementsAre(601, 602, 603, 604, 605));
  EXPECT_THAT(run(1, 2), ElementsAre(601, 603, 605, 607, 609));
  EXPECT_THAT(run(9, -2), ElementsAre(609, 607, 605, 603, 601));
  EXPECT_THAT(run(3, 0), Each(603));
}

TEST_P(GpuGraph, WritesIntoTheCallersTensors) {
  const Model model = load_chain(type);
  const Tensor memory = upload(vector_of(Values(14, 1)));
  int64_t length = kLength;
  const auto part = [&](int64_t first) {
    DLTensor view = memory.dlpack();
    view.shape = &length;
    view.byte_offset = first * sizeof(float);
    return view;
  };
  model.run_into({part(0)}, std::vector{part(8)});
  model.run_into({filled(2)}, std::vector{part(1)});
  EXPECT_THAT(read(memory),
              ElementsAre(1, 602, 602, 602, 602, 602, 1, 1, 601, 601, 601, 601, 601, 1));
  Floats on_host = filled(0);
  model.run_into({part(8)}, std::vector<DLTensor>{on_host});
  EXPECT_THAT(on_host.values, Each(1201));
  EXPECT_REFUSED(model.run_into({part(0)}, std::vector{part(4)}), "overlaps input 'x'");
}

TEST_P(GpuGraph, AComplaintNamesItsNode) {
  const Model model = load_lookup(type);
  const Floats table = vector_of({0, 0.125, 0.25, 0.375, 9});
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_REFUSED(model.run({table, filled(-1)}), "kernel 'first' failed: an index is negative");
    EXPECT_REFUSED(model.run({table, filled(4)}), "'second' failed: an index is out of range");
    EXPECT_THAT(floats(model.run({table, filled(2)})[0]), Each(2.5));
  }
  const UseStream stream(gpu(), gpu().default_stream());
  EXPECT_REFUSED(model.run({table, upload(filled(5)).dlpack()}), "'first' failed: an index is out");
}

TEST_P(GpuGraph, AKernelNeverGetsAnotherDevicesTensor) {
  GraphModel on_host(type);
  on_host.call("host_negate", {on_host.input("x", type)}, type);
  EXPECT_REFUSED(on_host.load(), "where its kernel does not run");

  GraphModel on_gpu(type);
  const size_t x = on_gpu.input("x", kDLCPU);
  on_gpu.call("gpu_add", {x, x}, kDLCPU);
  EXPECT_REFUSED(on_gpu.load(), "is on the CPU, where its kernel does not run");
}

TEST_P(GpuGraph, AnInstanceKeepsItsState) {
  GraphModel source(type);
  const size_t total = source.input("total", type);
  const size_t sum = source.call("gpu_add", {total, source.input("x", type)}, type);
  source.graph.heads = {{sum}, {sum}};
  source.metadata.state = {{"total", "y0"}};
  Instance instance = source.load().instance();
  EXPECT_THAT(floats(instance.run({filled(1)})[0]), Each(1));
  EXPECT_THAT(floats(instance.run({filled(2)})[0]), Each(3));
  EXPECT_THAT(floats(instance.get_state()[0]), Each(3));
  instance.set_state({upload(filled(10)).dlpack()});
  EXPECT_THAT(floats(instance.run({filled(2)})[0]), Each(12));
}

TEST_P(GpuGraph, ManyThreadsRunOneModel) {
  const Model model = load_chain(type);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      const UseStream stream(gpu(), thread % 2 == 0 ? gpu().default_stream() : nullptr);
      for (int turn = 0; turn < 20; ++turn) {
        const auto x = static_cast<float>(100 * thread + turn);
        EXPECT_THAT(read(model.run({upload(filled(x)).dlpack()})[0]), Each(x + 600));
      }
    });
  }
}

TEST_P(GpuGraph, AKernelUpdatesItsInputWhereverThatIs) {
  const Kernel kernel = load_accumulate(type);
  Floats on_host = filled(1);
  EXPECT_THAT(floats(kernel.run({on_host, filled(2)})[0]), Each(5));
  EXPECT_THAT(on_host.values, Each(3));

  const Tensor on_gpu = upload(vector_of(Values(10, 1)));
  int64_t length = kLength;
  for (int64_t stride : {1, 2}) {
    DLTensor view = on_gpu.dlpack();
    view.shape = &length;
    view.strides = &stride;
    kernel.run({view, filled(2)});
  }
  EXPECT_THAT(read(on_gpu), ElementsAre(5, 3, 5, 3, 5, 1, 3, 1, 3, 1));
}

TEST_P(GpuGraph, AGraphModuleKeepsItsTensorsOnTheGpu) {
  GraphModel source(type);
  const size_t x = source.input("x", type);
  source.call("gpu_add", {x, source.weight(type)}, type);
  GraphModule module(vm::Library::open(source.save()));
  module.run();
  const Tensor output = module.get_output(0);
  EXPECT_EQ(output.device().device_type, type);
  EXPECT_THAT(read(output), Each(100));

  module.set_input("x", filled(1));
  module.set_input("p0", upload(filled(2)).dlpack());
  module.run();
  EXPECT_THAT(read(output), Each(3));

  module.set_input_zero_copy(0, upload(filled(5)));
  module.run();
  EXPECT_THAT(read(output), Each(7));
  module.set_input("x", output.dlpack());
  module.run();
  EXPECT_THAT(read(output), Each(9));
}

TEST_P(GpuGraph, AProfileHasEachKernel) {
  const Model model = load_chain(type);
  const std::vector<ProfileEvent> events = model.profile({filled(1)});
  ASSERT_EQ(events.size(), 4);
  EXPECT_STREQ(events[0].kernel, "gpu_add_twice");
  if (type != kDLCUDA) return;
  EXPECT_EQ(events[0].duration_ns, 2 * mock::kKernelNanoseconds);
  EXPECT_EQ(events[3].duration_ns, mock::kKernelNanoseconds);
}

TEST_P(GpuGraph, UseAfterForkIsAnError) {
  std::optional<Model> model = load_chain(type);
  std::optional<Tensor> result = std::move(model->run({upload(filled(1)).dlpack()})[0]);
  EXPECT_TRUE(holds_after_fork([&] {
    const std::string errors[] = {error_of([&] { model->run({filled(1)}); }),
                                  error_of([&] { read(*result); }),
                                  error_of([&] { load_chain(type); })};
    model.reset();
    result.reset();
    return testing::Value(errors, Each(HasSubstr("a GPU cannot be used after fork")));
  }));
  EXPECT_THAT(floats(model->run({filled(1)})[0]), Each(601));
}

}  // namespace
}  // namespace ferrule::test
