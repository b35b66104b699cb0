// Each kind of grid: that it is chosen, and that it is right at its edges. The tensors are small
// enough for Oclgrind, which runs these too.
#include <gmock/gmock.h>

#include <cmath>

#include "codegen/c/device_code.hpp"
#include "driver/pipeline.hpp"
#include "graph/print.hpp"
#include "graph/sequential.hpp"
#include "tests/gpu/layers.hpp"
#include "tests/harness/schedules.hpp"

namespace ferrule::harness {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

/// Checks that a case is right, and that its kernels are as in "reduce*2 map", where the first has
/// two grids. Returns their loops.
template <class Example>
std::string expect(const Example& example, const std::string& kernels,
                   const Target& target = gpu_target("opencl")) {
  std::vector<std::string> kinds;
  std::string loops;
  for (const Schedule& schedule : schedules_of(example.graph, target)) {
    const size_t grids = schedule.function.body.size();
    kinds.push_back(grids == 1 ? schedule.kind : fmt::format("{}*{}", schedule.kind, grids));
    loops += to_string(schedule.function);
  }
  EXPECT_EQ(fmt::to_string(fmt::join(kinds, " ")), kernels) << to_string(example.graph);
  EXPECT_EQ(find_fault(example, target), std::nullopt) << to_string(example.graph);
  return loops;
}

const Target& small_gpu() {
  static const Target target = gpu_target("opencl", 1);
  return target;
}

Body reduces(Op op, const std::vector<int>& axes) {
  return [=](const Values& x) { return Values{reduce(op, x[0], axes, false)}; };
}

TEST(Schedules, MapsLoadVectorsAndFinishWithScalars) {
  const auto body = [](const Values& x) { return Values{maximum(x[0] * x[1], 0)}; };
  EXPECT_THAT(expect(case_of({{37, 31}, {31}}, body), "map"), HasSubstr("f32x4 = in0["));
  EXPECT_THAT(
      expect(free_case_of({{kRows, kLength}, {kLength}}, body, {{3, 5}, {9, 128}, {0, 2}}), "map"),
      HasSubstr("f32x4 = in0["));
}

TEST(Schedules, TheSlicesOfAConcatenationShareAGrid) {
  const auto body = [](const Values& x) { return Values{concat({-x[0], x[1] * 2, x[0]}, 1)}; };
  expect(case_of({{40, 12}, {40, 7}}, body), "map");
}

TEST(Schedules, TransposesTurnSquares) {
  const auto body = [](const Values& x) { return Values{transpose(x[0], {0, 2, 1}) + x[1]}; };
  expect(case_of({{2, 45, 33}, {2, 33, 45}}, body), "transpose");
  expect(case_of({{4, 64, 64}, {4, 64, 64}}, body), "transpose", small_gpu());
  expect(free_case_of({{1, kRows, kLength}, {1, kLength, kRows}}, body, {{1, 1}, {35, 3}, {0, 4}}),
         "transpose");
}

TEST(Schedules, RowsAreReducedInWarpsAndBlocks) {
  EXPECT_THAT(expect(case_of({{70, 24}}, reduces(Op::Max, {1}), DType::F32, {.has_specials = true}),
                     "reduce"),
              Not(HasSubstr("barrier")));
  EXPECT_THAT(expect(case_of({{3, 1001}}, reduces(Op::Add, {1}), DType::I8), "reduce"),
              HasSubstr("barrier"));
  expect(case_of({{2, 9001}}, reduces(Op::Add, {1}), DType::F64), "reduce*2");
  expect(free_case_of({{kRows, kLength}}, reduces(Op::Min, {1}), {{2, 1100}, {5, 1}, {3, 0}}),
         "reduce");
}

TEST(Schedules, ColumnsAreReducedAcrossThreads) {
  EXPECT_THAT(expect(case_of({{100, 36}}, reduces(Op::Add, {0})), "reduce"),
              HasSubstr("f32x4 = in0["));
  expect(case_of({{3, 50, 7}}, reduces(Op::Max, {1}), DType::I64), "reduce");
  expect(case_of({{8000, 8}}, reduces(Op::Add, {0})), "reduce*2");
}

TEST(Schedules, AFullReductionIsSplit) {
  expect(case_of({{150, 132}}, reduces(Op::Add, {0, 1})), "reduce reduce");
  expect(free_case_of({{kRows, kLength}}, reduces(Op::Add, {0, 1}), {{30, 170}, {2, 3}, {0, 3}},
                      DType::I32),
         "reduce*2", gpu_target("opencl", 4));
}

TEST(Schedules, SoftmaxAndNormsAreOneGrid) {
  const std::string loops =
      expect(case_of({{9, 100}}, last_softmax, DType::F32, {.has_specials = true}), "reduce");
  EXPECT_THAT(loops, Not(HasSubstr("\nscratch")));
  expect(case_of({{2, 3, 300}, {300}}, layer_norm), "reduce");
  expect(case_of({{2, 20, 12}}, [](const Values& x) { return Values{softmax(x[0], {1})}; }),
         "reduce");
  expect(free_case_of({{2, kRows, kLength}}, last_softmax, {{2, 70}, {1, 1}, {2, 0}}), "reduce");
}

TEST(Schedules, AShortRowIsLoadedOnce) {
  const std::string loops = expect(case_of({{4, 128}}, last_softmax), "reduce");
  ASSERT_NE(loops.find("= in0["), std::string::npos);
  EXPECT_EQ(loops.find("= in0["), loops.rfind("= in0["));
}

TEST(Schedules, ARowMayBeWrittenOverItself) {
  const auto in_between = [](const Values& x) {
    return Values{scan(Op::Add, softmax(scan(Op::Add, x[0], 0), {1}), 0)};
  };
  expect(case_of({{32, 32}}, in_between), "scan reduce scan");
}

TEST(Schedules, GroupsAreNormalisedThroughAReshape) {
  const auto body = [](const Values& x) {
    const Value groups = reshape(x[0], {2, 3, 40});
    return Values{reshape(groups - mean(groups, {2}, true), x[0].shape()) * x[1]};
  };
  expect(case_of({{2, 6, 20}, {6, 1}}, body), "reduce");
}

TEST(Schedules, ProductsAreTiledWithTheirEpilogues) {
  const auto body = [](const Values& x) { return Values{maximum(matmul(x[0], x[1]) + x[2], 0)}; };
  expect(case_of({{35, 21}, {21, 37}, {37}}, body), "dense");
  expect(case_of({{2, 20, 36}, {2, 36, 12}, {1}}, body, DType::I32), "dense");
  EXPECT_THAT(expect(case_of({{120, 20}, {20, 124}, {124}}, body), "dense", small_gpu()),
              HasSubstr("[2112]"));
  expect(free_case_of({{kRows, kLength}, {kLength, 10}, {10}}, body, {{33, 17}, {1, 0}, {0, 2}}),
         "dense");
}

TEST(Schedules, ALongProductOfFewResultsIsSplit) {
  expect(case_of({{6, 700}, {700, 12}}, product_of), "dense*2");
  expect(case_of({{1, 300}, {300, 40}}, product_of), "reduce");
}

TEST(Schedules, ConvolutionsReadTheirImagesInPlace) {
  const auto body = [](const Values& x) {
    const Value wide = maximum(same_convolution(x[0], 16, 3, 2), 0);
    return Values{
        mean(same_convolution(same_convolution(wide, 16, 3, 1, 16), 16, 3, 1, 2), {2, 3}, false)};
  };
  expect(case_of({{1, 3, 11, 9}}, body), "dense*2 dense reduce");
}

TEST(Schedules, HalfProductsUseTensorCoresOnlyOnRequest) {
  const Case example = case_of({{40, 40}, {40, 21}}, half_product_of, DType::F16);
  EXPECT_THAT(expect(example, "dense"), Not(HasSubstr("matrix_step")));
  EXPECT_THAT(expect(example, "dense", gpu_target("opencl", 1, true)), HasSubstr("matrix_step"));
}

TEST(Schedules, AttentionKeepsItsScoresInRegisters) {
  const std::string loops =
      expect(case_of({{2, 19, 8}, {2, 70, 8}, {2, 70, 12}, {70}}, attention), "attention");
  EXPECT_THAT(loops, Not(HasSubstr("\nscratch")));
  expect(case_of({{1, 40, 20}, {1, 12, 20}, {1, 12, 40}}, attention, DType::F32,
                 {.has_specials = true}),
         "attention", small_gpu());
  expect(
      free_case_of({{1, kRows, 8}, {1, kLength, 8}, {1, kLength, 8}}, attention, {{5, 67}, {2, 0}}),
      "attention");
}

TEST(Schedules, ScansGiveALineAThreadOrABlock) {
  const auto along = [](Op op, int axis) {
    return [=](const Values& x) { return Values{scan(op, x[0], axis)}; };
  };
  EXPECT_THAT(expect(case_of({{20, 30}}, along(Op::Add, 0)), "scan"), Not(HasSubstr("barrier")));
  expect(case_of({{2, 2100}}, along(Op::Add, 1), DType::I64), "scan");
  expect(free_case_of({{kRows, kLength}}, along(Op::Max, 0), {{9, 2}, {0, 2}}), "scan");
}

TEST(Schedules, ScattersTakeTheirUpdatesInOrder) {
  CaseBuilder builder(0);
  const Value data = builder.input(DType::F32, {3, 4});
  const Value indices = builder.input(Array::of<int64_t>({5, 2}, {2, 0, -1, 0, 1, 0, 2, 2, 0, -3}));
  const Value updates = builder.input(DType::F32, {5, 2});
  expect(builder.finish(
             {put_along(data, indices, updates, 0), put_along(data, indices, updates, 0, Op::Add)}),
         "scatter*2 scatter*2");
}

TEST(Schedules, AnIndexOutOfRangeNamesItsNodeAndStaysInBounds) {
  for (const bool writes : {false, true}) {
    Graph graph;
    const Value data = graph.add_input("data", {DType::F32, {kLength}});
    const Value indices = graph.add_input("indices", {DType::I64, {3}});
    graph.set_sources({"pick"});
    graph.add_output("y", writes ? put_along(data, indices, cast(indices, DType::F32), 0)
                                 : take(data, indices, 0));
    const CompiledModel model =
        compile_graph(graph, gpu_target("opencl"), {.placement = {{"*", "gpu"}}});
    for (const int64_t length : {4, writes ? 1 : 0}) {
      const std::vector inputs{CaseBuilder(0).array(DType::F32, {length}),
                               Array::of<int64_t>({3}, {0, 1 << 30, -9})};
      EXPECT_THAT([&] { run_artifact(model, inputs, 1); },
                  ThrowsMessage<Error>(HasSubstr("node 'pick'")))
          << "writes " << writes << ", length " << length;
    }
  }
}

TEST(Sums, ALongOneOfFreeLengthStaysAccurate) {
  constexpr int64_t kTerms = 8'000'000;
  const Array tenths = Array::of({kTerms, 1}, std::vector(kTerms, 0.1F));
  const Graph graph = free_case_of({{kRows, kLength}}, reduces(Op::Add, {0}), {}).graph;
  const Array total =
      run_artifact(compile_graph(graph, gpu_target("opencl"), {}), {tenths}, 1).front();
  EXPECT_NEAR(total.elements<float>()[0] / kTerms, 0.1, 2e-6);
}

TEST(Sums, TermsThatDoNotExistMeetNoInfinity) {
  const auto infinite = [](Value x) { return (abs(x) + 1) / 0; };
  const auto split = [&](const Values& x) {
    return Values{reduce(Op::Add, (abs(x[0]) + 1) * infinite(x[1]), {2}, false)};
  };
  for (const Target& target : {gpu_target("opencl"), find_target("native")}) {
    EXPECT_EQ(find_fault(case_of({{8, 1, 4001}, {1, 16, 1}}, split), target), std::nullopt);
    for (const Shape& amounts : {Shape{1, 0, 0}, Shape{0, 2, 0}, Shape{0, 0, 3}}) {
      Case example = case_of({{8, 1, 20}, {1, 16, 20}}, [&](const Values& x) {
        const Value terms = pad(x[0] * x[1], amounts, amounts, Scalar::real(DType::F32, 0));
        return Values{reduce(Op::Add, terms, {2}, false)};
      });
      for (const Array& input : example.inputs) input.elements<float>()[0] = INFINITY;
      EXPECT_EQ(find_fault(example, target), std::nullopt) << to_string(amounts);
    }
  }
}

TEST(Teams, AWideSumKeepsToTheArgumentsThatOpenClPromises) {
  const auto body = [](const Values& x) {
    Values totals;
    for (size_t first = 0; first < x.size(); first += 20) {
      Value total = x[first];
      for (size_t i = 1; i < 20; ++i) total = total + x[first + i];
      totals.push_back(total);
    }
    return Values{concat(totals, 0)};
  };
  for (const Schedule& schedule :
       schedules_of(case_of(std::vector(200, Shape{8}), body).graph, gpu_target("opencl"))) {
    for (const auto& launch : c_backend::generate(schedule.function, "k", {}).launches)
      EXPECT_LE(launch.buffers.size(), 60);
  }
}

TEST(InPlace, AnOutputReplacesOnlyAnInputThatItsOwnThreadReads) {
  const auto pairs = [](const Body& body) {
    return schedules_of(case_of({{32, 32}, {32, 32}}, body).graph, gpu_target("opencl"))
        .front()
        .in_place.size();
  };
  EXPECT_EQ(pairs([](const Values& x) { return Values{x[0] + x[1]}; }), 2);
  EXPECT_EQ(pairs([](const Values& x) { return Values{x[0] + slice(x[1], 1, 31, 32, -1)}; }), 1);
  EXPECT_EQ(pairs([](const Values& x) { return Values{matmul(x[0], x[0]) + x[1]}; }), 1);
  EXPECT_EQ(pairs(last_softmax), 1);
  EXPECT_TRUE(schedules_of(case_of({{33, 32}}, last_softmax).graph, gpu_target("opencl"))
                  .front()
                  .in_place.empty());
}

}  // namespace
}  // namespace ferrule::harness
