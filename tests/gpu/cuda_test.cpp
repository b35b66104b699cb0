// The grids that OpenCL runs, compiled for CUDA. Nothing here needs a GPU.
#include <gmock/gmock.h>

#include <regex>
#include <type_traits>

#include "codegen/c/device_code.hpp"
#include "codegen/c/nvrtc.hpp"
#include "codegen/c/nvrtc_api.hpp"
#include "driver/pipeline.hpp"
#include "runtime/formats/device_program.hpp"
#include "tests/gpu/layers.hpp"
#include "tests/harness/schedules.hpp"

#if __has_include(<nvrtc.h>)
#include <nvrtc.h>
#define FERRULE_CHECK(name)                                                                   \
  static_assert(                                                                              \
      std::is_same_v<decltype(ferrule::c_backend::NvrtcApi<nvrtcResult, nvrtcProgram>::name), \
                     decltype(&(name))>)
FERRULE_FOR_NVRTC_FUNCTIONS(FERRULE_CHECK);
static_assert(NVRTC_SUCCESS == 0 && sizeof(nvrtcResult) == sizeof(int) &&
              std::is_pointer_v<nvrtcProgram>);
#endif

namespace ferrule::harness {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

class Cuda : public testing::Test {
 protected:
  void SetUp() override {
    if (!c_backend::has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  }

  /// Of the graph's kernels, as they are scheduled for CUDA.
  static std::vector<std::string> sources_of(const Graph& graph, bool has_tensor_cores = false) {
    std::vector<std::string> sources;
    for (const Schedule& schedule :
         schedules_of(graph, gpu_target("cuda", Gpu().processors, has_tensor_cores)))
      sources.push_back(c_backend::generate(schedule.function, "kernel", {kDLCUDA}).source);
    return sources;
  }

  static std::string ptx_of(const Graph& graph, bool has_tensor_cores = false) {
    return c_backend::compile_cuda(sources_of(graph, has_tensor_cores).front(), 90).ptx;
  }

  static Graph graph_of(const std::vector<Shape>& shapes, const Body& body,
                        DType dtype = DType::F32) {
    return free_case_of(shapes, body, {}, dtype).graph;
  }

  static void expect_no_spills(const Graph& graph, bool has_tensor_cores = false) {
    const std::regex spills("[1-9][0-9]* bytes (stack frame|spill)");
    for (const std::string& source : sources_of(graph, has_tensor_cores)) {
      for (const int architecture : {80, 90}) {
        const std::string log = c_backend::compile_cuda(source, architecture).log;
        EXPECT_THAT(log, HasSubstr("0 bytes spill stores"));
        EXPECT_FALSE(std::regex_search(log, spills)) << log;
      }
    }
  }
};

TEST_F(Cuda, RandomGraphsCompile) {
  const Target target = gpu_target("cuda");
  for (const int seed : seeds(3)) {
    for (const Graph& graph :
         {random_operations(seed).graph, random_network(seed).graph, random_free_sizes(seed).graph})
      EXPECT_EQ(compile_graph(graph, target, {}).summary.target, "cuda") << "seed " << seed;
  }
}

TEST_F(Cuda, AProgramHasACubinForEachArchitectureAndPtxForTheFirst) {
  const Target target = gpu_target("cuda");
  const Schedule schedule = schedules_of(graph_of({{8, 64}}, last_softmax), target).front();
  const std::vector<std::byte> bytes =
      c_backend::generate(schedule.function, "a name?", target.gpu.value()).program;
  const formats::DeviceProgram program = formats::read_device_program(bytes);
  EXPECT_THAT(std::string(program.text),
              AllOf(HasSubstr(".target sm_80"), HasSubstr(".entry grid0_a_name_(")));
  ASSERT_EQ(program.images.size(), 2);
  EXPECT_EQ(program.images[1].architecture, 90);
  EXPECT_EQ(text_of(program.images[1].code.subspan(1, 3)), "ELF");
  EXPECT_EQ(c_backend::generate(schedule.function, "a name?", target.gpu.value()).program, bytes);
}

TEST_F(Cuda, EveryOperatorCompilesOnEveryTypeAndNoneIsApproximate) {
  for (const DType dtype : arithmetic_types()) {
    for (const std::string& source :
         sources_of(graph_of(std::vector(3, Shape{kRows, 9}), every_operator, dtype))) {
      const std::string ptx = c_backend::compile_cuda(source, 80).ptx;
      EXPECT_THAT(ptx, Not(testing::ContainsRegex(R"(\.approx|\.full|\.ftz|call)")))
          << name_of(dtype);
      if (dtype == DType::F64) continue;
      EXPECT_THAT(ptx, Not(testing::ContainsRegex(R"((fma|sqrt|abs|rni|rmi|rpi)[.a-z]*\.f64)")));
    }
  }
}

TEST_F(Cuda, AnEntryTakesWhatTheRuntimePasses) {
  const auto body = [](const Values& x) { return Values{take(x[0], cast(x[1], DType::I64), 0)}; };
  const Target target = gpu_target("cuda:sm_90");
  const Schedule schedule = schedules_of(graph_of({{kRows}, {kLength}}, body), target).front();
  const std::vector<std::byte> bytes =
      c_backend::generate(schedule.function, "k", target.gpu.value()).program;
  const formats::DeviceProgram program = formats::read_device_program(bytes);
  const std::string ptx(program.text);
  const std::regex parameter(R"(\t\.param \.(\w+))");
  const std::vector<std::string> types(
      std::sregex_token_iterator(ptx.begin(), ptx.end(), parameter, 1), {});
  EXPECT_EQ(program.entries.at(0).buffers, 3);
  EXPECT_EQ(program.entries.at(0).sizes, 2);
  EXPECT_THAT(types, testing::ElementsAre("u64", "u64", "u64", "u64", "u64", "u64", "u32"));
}

TEST_F(Cuda, AnUnknownArchitectureIsRefused) {
  EXPECT_THAT(
      [] { compile_graph(graph_of({{8, 64}}, last_softmax), find_target("cuda:sm_77"), {}); },
      ThrowsMessage<Error>(AllOf(HasSubstr("cannot compile for sm_77"), HasSubstr("sm_90"))));
  EXPECT_THAT([] { find_target("cuda:hopper"); },
              ThrowsMessage<Error>(HasSubstr("such as cuda:sm_90")));
}

TEST_F(Cuda, ProductsDoNotSpill) {
  const auto with_gelu = [](const Values& x) {
    const Value y = matmul(x[0], x[1]) + x[2];
    return Values{y * (erf(y * 0.7071) + 1) * 0.5};
  };
  expect_no_spills(graph_of({{4096, 1024}, {1024, 4096}, {4096}}, with_gelu));
  expect_no_spills(graph_of({{kRows, kLength, 384}, {384, 1536}, {1536}}, with_gelu));
  expect_no_spills(graph_of({{4095, 1023}, {1023, 4097}}, product_of));
  expect_no_spills(graph_of({{2048, 512}, {512, 2048}}, product_of, DType::F64));
  expect_no_spills(graph_of({{4096, 1024}, {1024, 4096}}, half_product_of, DType::F16), true);
}

TEST_F(Cuda, ConvolutionsDoNotSpill) {
  const auto stem = [](const Values& x) {
    return Values{same_convolution(maximum(same_convolution(x[0], 128, 7, 2), 0), 128, 3)};
  };
  expect_no_spills(graph_of({{8, 3, 224, 224}}, stem));
  expect_no_spills(graph_of({{kRows, 3, kLength, kLength}}, stem));
  expect_no_spills(graph_of(
      {{1, 512, 7, 7}}, [](const Values& x) { return Values{same_convolution(x[0], 512, 3)}; }));
}

TEST_F(Cuda, AttentionDoesNotSpill) {
  expect_no_spills(graph_of({{96, 512, 128}, {96, 512, 128}, {96, 512, 128}}, attention));
  expect_no_spills(graph_of(
      {{kRows, kLength, 32}, {kRows, kLength, 32}, {kRows, kLength, 32}, {kLength}}, attention));
}

TEST_F(Cuda, MapsMoveSixteenBytesAtATime) {
  const std::string ptx =
      ptx_of(graph_of({{1024, 1024}, {1024}}, [](const Values& x) { return Values{x[0] * x[1]}; }));
  EXPECT_THAT(ptx, AllOf(HasSubstr("ld.global.v4"), HasSubstr("st.global.v4"),
                         Not(HasSubstr("ld.global.f32"))));
}

TEST_F(Cuda, RowsAreCombinedByShuffles) {
  EXPECT_THAT(ptx_of(graph_of({{65536, 512}}, last_softmax)),
              AllOf(HasSubstr("shfl.sync.bfly"), Not(HasSubstr("bar.sync"))));
}

TEST_F(Cuda, HalfProductsUseTensorCoresOnlyOnRequest) {
  const Graph graph = graph_of({{256, 256}, {256, 256}}, half_product_of, DType::F16);
  EXPECT_THAT(ptx_of(graph, true), HasSubstr("mma.sync.aligned.m16n8k16"));
  EXPECT_THAT(ptx_of(graph), Not(HasSubstr("mma.sync")));
}

}  // namespace
}  // namespace ferrule::harness
