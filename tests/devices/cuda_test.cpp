// What only the mock of CUDA can show: the order of work, what is reused, and graphs.
#include "runtime/devices/probe.hpp"
#include "tests/devices/models.hpp"

namespace ferrule::test {
namespace {

using testing::Each;

/// One of the caller's.
class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  ~Stream() { mock::finish_stream(handle_); }

  void* handle() const { return handle_; }

  template <class Body>
  auto with(const Body& body) const {
    const UseStream use(GpuDevice({kDLCUDA, 0}), handle_);
    return body();
  }

  Tensor run(const Model& model, const Tensor& input) const {
    return with([&] { return std::move(model.run({input.dlpack()})[0]); });
  }

  Values read(const Tensor& tensor) const {
    return with([&] { return test::read(tensor); });
  }

 private:
  void* handle_ = mock::make_stream();
};

/// x -> 4 x
Model load_doubling() {
  return BytecodeModel(kDLCUDA, {"x"},
                       [](Assembler& code) {
                         const Register doubled = call(code, "gpu_add", {0, 0});
                         return call(code, "gpu_add", {doubled, doubled});
                       })
      .load();
}

using Cuda = CudaTest;

TEST_F(Cuda, TheProbeFindsTheFirstDevice) {
  const std::optional<runtime::FoundGpu> found = runtime::find_gpu();
  ASSERT_TRUE(found);
  EXPECT_EQ(found->type, kDLCUDA);
  EXPECT_EQ(found->architecture, 90);
  cuda.architectures.clear();
  EXPECT_FALSE(runtime::find_cuda_gpu());
}

TEST_F(Cuda, AnInstanceOrdersItsCallsAcrossStreams) {
  GraphModel source(kDLCUDA);
  const size_t total = source.input("total", kDLCUDA);
  const size_t sum = source.call("gpu_add", {total, source.input("x", kDLCUDA)}, kDLCUDA);
  source.graph.heads = {{sum}, {sum}};
  source.metadata.state = {{"total", "y0"}};
  Instance instance = source.load().instance();
  const Tensor one = copy_to(filled(1), kCuda);
  const Tensor ten = copy_to(filled(10), kCuda);
  const Stream first;
  const Stream second;
  first.with([&] { instance.set_state({ten.dlpack()}); });
  EXPECT_THAT(floats(instance.get_state()[0]), Each(10));
  instance.reset();
  first.with([&] { return instance.run({ten.dlpack()}); });
  EXPECT_THAT(floats(second.with([&] { return instance.get_state(); })[0]), Each(10));
  second.with([&] { return instance.run({one.dlpack()}); });
  EXPECT_THAT(floats(instance.run({filled(1)})[0]), Each(12));
}

TEST_F(Cuda, EachDeviceGetsCodeThatItCanRun) {
  for (const auto& [ordinal, code] : {std::pair(0, "cubin 90"), {1, "cubin 80"}, {3, "ptx"}}) {
    const Model model = load_chain(kDLCUDA, {.device = {kDLCUDA, ordinal}});
    EXPECT_EQ(model.device().device_id, ordinal);
    EXPECT_THAT(floats(model.run({filled(1)})[0]), Each(601));
    EXPECT_EQ(cuda.last_code, code);
  }
}

TEST_F(Cuda, AWarmRunCopiesOnlyItsOwnTensorsAndAllocatesNothing) {
  for (const Model& model : {load_chain(kDLCUDA), load_doubling()}) {
    model.run({filled(1)});
    cuda.allocations = cuda.uploads = cuda.downloads = cuda.modules_loaded = 0;
    model.run({filled(1)});
    EXPECT_EQ(cuda.allocations + cuda.modules_loaded + cuda.copies, 0);
    EXPECT_EQ(cuda.uploads, 1);
    EXPECT_EQ(cuda.downloads, 1);
  }
}

TEST_F(Cuda, ARunOnAStreamNeitherCopiesNorWaits) {
  for (const Model& model : {load_chain(kDLCUDA), load_doubling()}) {
    const Stream stream;
    const Tensor x = copy_to(filled(0), kCuda);
    for (int turn = 0; turn < 2; ++turn) stream.run(model, x);
    cuda.allocations = cuda.uploads = cuda.downloads = 0;
    const int queued = cuda.queued;
    const Tensor y = stream.run(model, x);
    EXPECT_GT(cuda.queued, queued);
    EXPECT_EQ(cuda.allocations + cuda.uploads + cuda.downloads + cuda.copies, 0);
    EXPECT_EQ(stream.read(y), floats(model.run({filled(0)})[0]));
  }
}

TEST_F(Cuda, WithNoStreamARunFollowsTheDefaultOneAndWaits) {
  const Model model = load_chain(kDLCUDA);
  const Model producer = load_doubling();
  const GpuDevice gpu(kCuda);
  const Tensor x = copy_to(filled(1), kCuda);
  const Tensor made = [&] {
    const UseStream use(gpu, gpu.default_stream());
    return std::move(producer.run({x.dlpack()})[0]);
  }();
  const std::vector<Tensor> results = model.run({made.dlpack()});
  EXPECT_EQ(cuda.queued, 0);
  EXPECT_THAT(read(results[0]), Each(604));
}

TEST_F(Cuda, RunsOnDifferentStreamsTakeTurnsWithTheirArena) {
  const Model model = load_chain(kDLCUDA);
  const Stream first;
  const Stream second;
  const Tensor x = copy_to(filled(1), kCuda);
  const Tensor early = first.run(model, x);
  const StreamEvent first_end = first.with([] { return GpuDevice(kCuda).record(); });
  const Tensor late = second.run(model, x);
  EXPECT_FALSE(first_end.has_passed());
  EXPECT_THAT(second.read(late), Each(601));
  EXPECT_EQ(cuda.queued, 1);  // The event, which came after the first run.
}

TEST_F(Cuda, AnEventOrdersOneStreamAfterAnother) {
  const Model producer = load_doubling();
  const Stream first;
  const Stream second;
  const Tensor x = copy_to(filled(1), kCuda);
  const Tensor y = first.run(producer, x);
  const StreamEvent ready = first.with([] { return GpuDevice(kCuda).record(); });
  second.with([&] { ready.await(); });
  EXPECT_FALSE(ready.has_passed());
  EXPECT_THAT(second.read(y), Each(4));
  EXPECT_TRUE(ready.has_passed());
}

TEST_F(Cuda, AFreedTensorIsNotReusedWhileAnotherStreamNeedsIt) {
  const Model producer = load_doubling();
  const Model consumer = load_chain(kDLCUDA);
  const Stream first;
  const Stream second;
  const Tensor one = copy_to(filled(1), kCuda);
  const Tensor two = copy_to(filled(2), kCuda);
  std::optional<Tensor> between = first.run(producer, one);
  first.read(*between);
  const Tensor result = second.run(consumer, *between);
  between.reset();
  EXPECT_THAT(first.read(first.run(producer, two)), Each(8));
  EXPECT_THAT(second.read(result), Each(604));
}

TEST_F(Cuda, HostInputsMayChangeOnceAQueuedRunHasReturned) {
  const Model model = load_doubling();
  const Stream stream;
  std::vector<Tensor> targets;
  // The later ones do not fit in what is left of the staging memory.
  for (const size_t length : {10, 200'000, 100'000, 300'000, 10}) {
    Floats x = vector_of(Values(length, length));
    targets.push_back(copy_to(x, kCuda));
    stream.with([&] { model.run_into({x}, std::vector{targets.back().dlpack()}); });
    std::ranges::fill(x.values, 0);
  }
  for (const Tensor& target : targets)
    EXPECT_TRUE(stream.read(target) == Values(target.size(), 4 * target.size()));
}

TEST_F(Cuda, FreeingAModelWaitsForItsWork) {
  const Stream stream;
  const Tensor x = copy_to(filled(1), kCuda);
  const Tensor y = stream.run(load_chain(kDLCUDA), x);
  EXPECT_THAT(stream.read(y), Each(601));
}

TEST_F(Cuda, AStaticModelIsReplayedAsAGraph) {
  const Model model = load_chain(kDLCUDA);
  for (int turn = 0; turn < 4; ++turn)
    EXPECT_THAT(floats(model.run({filled(turn)})[0]), Each(600 + turn));
  EXPECT_EQ(cuda.launches, 6);
  EXPECT_EQ(cuda.graphs_made, 1);
  EXPECT_EQ(cuda.graph_launches, 3);
  EXPECT_EQ(cuda.node_updates, 0);
}

TEST_F(Cuda, AGraphFollowsTheCallersTensors) {
  const Model model = load_chain(kDLCUDA);
  const Stream stream;
  std::vector<Tensor> inputs;
  std::vector<Tensor> results;
  for (int turn = 0; turn < 5; ++turn) {
    inputs.push_back(copy_to(filled(turn), kCuda));
    results.push_back(stream.run(model, inputs.back()));
  }
  for (int turn = 0; turn < 5; ++turn) EXPECT_THAT(stream.read(results[turn]), Each(600 + turn));
  EXPECT_EQ(cuda.graphs_made, 1);
  EXPECT_EQ(cuda.node_updates, 3 * 2);  // The first launch and the last, in three runs.
}

TEST_F(Cuda, ASplitModelHasAGraphForEachPart) {
  GraphModel source(kDLCUDA);
  size_t x = source.input("x", kDLCPU);
  const size_t weight = source.weight(kDLCUDA);
  for (int part = 0; part < 2; ++part) {
    x = source.call("__copy", {x}, kDLCUDA);
    for (int i = 0; i < 4; ++i) x = source.call("gpu_add", {x, weight}, kDLCUDA);
    x = source.call("host_negate", {source.call("__copy", {x}, kDLCPU)}, kDLCPU);
  }
  const Model model = source.load();
  for (int turn = 0; turn < 3; ++turn)
    EXPECT_THAT(floats(model.run({filled(turn)})[0]), Each(turn));
  EXPECT_EQ(cuda.graphs_made, 2);
  EXPECT_EQ(cuda.graph_launches, 4);
}

TEST_F(Cuda, TheRuntimesOwnPtxAssembles) {
  const Tensor square = copy_to(Floats{{2, 2}, {0, 1, 2, 3}}, kCuda);
  int64_t by_columns[] = {1, 2};
  DLTensor transposed = square.dlpack();
  transposed.strides = by_columns;
  const Tensor copy = copy_to(transposed, kCuda);
  EXPECT_EQ(cuda.downloads, 0);
  EXPECT_THAT(read(copy), ElementsAre(0, 2, 1, 3));

  if (!std::filesystem::exists(PTXAS)) GTEST_SKIP() << "there is no ptxas";
  const TemporaryFolder folder;
  write_file(folder / "copy.ptx", cuda.own_code);
  const std::string command =
      text("cd '", folder.path().native(), "' && '" PTXAS "' -arch sm_90 copy.ptx");
  EXPECT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor)
}

TEST_F(Cuda, ThePoolDoesNotGrowWithEachSize) {
  const Model model = load_doubling();
  cuda.memory_bytes = 1 << 20;
  for (size_t length = 1000; length < 80'000; length += length / 4)
    EXPECT_EQ(floats(model.run({vector_of(Values(length, 1))})[0]).back(), 4);
}

}  // namespace
}  // namespace ferrule::test
