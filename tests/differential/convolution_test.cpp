// The schedules that only large layers get, on odd shapes: minimal filters, chains of contractions,
// and sums in several passes.
#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>

#include "graph/layers.hpp"
#include "graph/print.hpp"
#include "tests/harness/case_builder.hpp"
#include "tests/harness/free_sizes.hpp"
#include "tests/harness/schedules.hpp"

namespace ferrule::harness {
namespace {

std::vector<Target> all_targets() { return joined(runnable_targets(), {find_target("aarch64")}); }

bool uses_winograd(const Graph& graph, const Target& target) {
  return convolutions_of(graph, target) == Convolutions::Winograd;
}

Value filters(CaseBuilder& builder, Graph& graph, const Shape& shape) {
  const double limit = std::sqrt(3.0 * shape[0].value() / product(shape).value());
  return constant(graph, builder.array(DType::F32, shape, {-limit, limit}));
}

std::vector<WindowAxis> centred(Value x, int64_t taps, int64_t stride = 1) {
  std::vector<WindowAxis> window;
  for (int axis = 2; axis < x.rank(); ++axis)
    window.push_back({ceil_div(x.extent(axis), stride), taps, stride, 1, taps / 2});
  return window;
}

/// A convolution with a bias.
Value layer(CaseBuilder& builder, Value x, const Sym& columns,
            const std::vector<WindowAxis>& window, int64_t groups = 1) {
  Shape shape{columns, x.extent(1) / groups};
  for (const WindowAxis& axis : window) shape.push_back(axis.taps);
  return convolve(x, filters(builder, x.graph(), shape), window, groups) +
         along_axis(filters(builder, x.graph(), {columns}), 1, x.rank());
}

/// Windows that mostly step by one, with any padding, and what may stand before and after them.
Case random_filter(int seed, const Target& target) {
  CaseBuilder builder(seed);
  Random& random = builder.random();
  const int spatial = random.one_of({1, 2, 2, 2, 2, 3});
  const int64_t least = std::max(16, 3 * target.lanes(DType::F32));  // Of the channels that gain.
  const int64_t groups = random.one_of({1, 1, 1, 1, 2});
  Shape shape{random.one_of({1, 1, 2}), groups * (least + random.one_of({0, 3, 8, 17}))};
  std::vector<WindowAxis> window;
  for (int axis = 0; axis < spatial; ++axis) {
    const int64_t outputs = random.between(3, std::array{150, 15, 5}.at(spatial - 1));
    const int64_t taps =
        random.one_of({3, 3, 3, 3, 3, 1, 2, spatial < 3 ? 4 : 1, spatial < 3 ? 5 : 1});
    const int64_t stride = random.one_in(10) ? 2 : 1;
    const bool keeps_size = !random.one_in(3);
    const int64_t padding =
        keeps_size ? taps / 2 : random.between(0, std::min<int64_t>(taps - 1, 2));
    shape.emplace_back(keeps_size ? outputs * stride : (outputs - 1) * stride + taps - padding);
    window.push_back({outputs, taps, stride, 1, padding});
  }
  const Value x = builder.input(DType::F32, shape, {.has_specials = random.one_in(4)});
  const Sym columns = random.one_in(2) ? shape[1] : groups * (least + random.one_of({0, 5, 16}));
  Value y = layer(builder, random.one_in(3) ? x * logistic(x) : x, columns, window, groups);
  if (y.shape() == x.shape()) y = y + x;
  if (random.one_in(2)) y = maximum(y, 0);
  if (random.one_in(5)) y = pool(Op::Max, y, centred(y, 3, 2));
  if (random.one_in(5)) y = concat({builder.input(DType::F32, y.shape()), y}, 1);
  return builder.finish({y});
}

TEST(Winograd, MatchesTheEvaluator) {
  constexpr int kTries = 1000;
  const std::vector<Target> targets = all_targets();
  for (const int seed : seeds(6)) {
    const Target& target = targets[seed % targets.size()];
    Case example = random_filter(seed * kTries, target);
    for (int attempt = 1; !uses_winograd(example.graph, target); ++attempt) {
      ASSERT_LT(attempt, kTries) << "on " << describe(target);
      example = random_filter(seed * kTries + attempt, target);
    }
    ASSERT_EQ(find_fault(example, target), std::nullopt)
        << "seed " << seed << ", on " << describe(target) << '\n'
        << to_string(example.graph);
  }
}

TEST(Winograd, KeepsWhatIsNotFiniteInsideItsWindows) {
  const Target target = runnable_targets().at(2);
  for (const float special : {INFINITY, -INFINITY, NAN}) {
    CaseBuilder builder(0);
    const Array image = builder.array(DType::F32, {1, 32, 12, 13});
    image.elements<float>()[(7 * 12 + 5) * 13 + 6] = special;
    const Value x = builder.input(image);
    const Case example = builder.finish({layer(builder, x, 24, centred(x, 3))});
    ASSERT_TRUE(uses_winograd(example.graph, target));
    EXPECT_EQ(find_fault(example, target), std::nullopt) << special;
    const Array result = compile_and_run(example, target).at(0);
    EXPECT_EQ(
        std::ranges::count_if(result.elements<float>(), [](float y) { return !std::isfinite(y); }),
        24 * 3 * 3);
  }
}

TEST(Winograd, DoesNotOverflowWhereADirectSumWouldNot) {
  const Target target = runnable_targets().at(2);
  CaseBuilder builder(0);
  const Value x = builder.input(DType::F32, {1, 32, 12, 12}, {-FLT_MAX, FLT_MAX});
  const Value weights =
      constant(builder.graph(), builder.array(DType::F32, {16, 32, 3, 3}, {-1e-6, 1e-6}));
  const Case example = builder.finish({convolve(x, weights, centred(x, 3))});
  ASSERT_TRUE(uses_winograd(example.graph, target));
  EXPECT_EQ(find_fault(example, target), std::nullopt);
}

/// An inverted residual block, a part of one, or a first layer with its pooling.
Value any_chain(CaseBuilder& builder, Value x) {
  Random& random = builder.random();
  Value y = x;
  if (!random.one_in(5)) {
    const int64_t taps = x.extent(1).value() < 8 ? 3 : 1;
    y = layer(builder, x, random.one_of({16, 24, 53, 96}),
              centred(x, taps, random.one_of({1, 1, 2})));
    y = random.one_in(2) ? clamp(y, 0, 6) : y * logistic(y);
  }
  const std::vector<WindowAxis> window =
      centred(y, random.one_of({2, 3, 3, 5}), random.one_of({1, 1, 2}));
  y = random.one_in(4) ? pool(random.one_of({Op::Max, Op::Add}), y, window)
                       : maximum(layer(builder, y, y.extent(1), window, y.extent(1).value()), 0);
  if (random.one_in(4)) return y;
  y = layer(builder, y, random.one_in(2) ? x.extent(1) : 21, centred(y, 1));
  return y.shape() == x.shape() ? y + x : y;
}

Value attention(Value queries, Value keys, Value values) {
  const Value scores = matmul(queries, transpose(keys, {0, 1, 3, 2})) * 0.25;
  return transpose(matmul(softmax(scores, {3}), values), {0, 2, 1, 3});
}

Case random_chain(uint64_t seed) {
  CaseBuilder builder(seed);
  Random& random = builder.random();
  const Sym batch = random.one_of({1, 1, 2});
  if (random.one_in(4)) {
    const Shape queries{batch, random.between(1, 3), random.between(1, 70),
                        random.one_of({5, 16, 32})};
    const Shape keys = with_extent(queries, 2, random.between(1, 90));
    const Value q = builder.input(DType::F32, queries);
    const Value k = builder.input(DType::F32, keys);
    return builder.finish({attention(q, k, builder.input(DType::F32, keys))});
  }
  const Shape shape{batch, random.one_of({3, 8, 13, 24}), random.between(5, 31),
                    random.between(3, 19)};
  const Value x = builder.input(DType::F32, shape, {.has_specials = random.one_in(8)});
  return builder.finish({any_chain(builder, x)});
}

TEST(Chains, MatchTheEvaluator) {
  const std::vector<Target> targets = all_targets();
  for (const int seed : seeds(18)) {
    const Case example = random_chain(seed);
    const Target& target = targets[seed % targets.size()];
    ASSERT_EQ(find_fault(example, target), std::nullopt)
        << "seed " << seed << ", on " << describe(target) << '\n'
        << to_string(example.graph);
  }
}

Case masked_attention(float masked, bool clears_nans) {
  CaseBuilder builder(0);
  const Array mask(DType::F32, {2, 9, 37});
  // The first row is masked whole.
  for (int64_t i = 0; i < mask.size(); i += i < 37 ? 1 : 3) mask.elements<float>()[i] = masked;
  Value weights = softmax(builder.input(DType::F32, {2, 9, 37}) + builder.input(mask), {2});
  if (clears_nans) weights = where(apply(Op::Not, {equal(weights, weights)}), 0, weights);
  return builder.finish({matmul(weights, builder.input(DType::F32, {2, 37, 20}))});
}

TEST(Attention, TakesMasksOfAnySize) {
  for (const float masked : {-87.0F, -100.0F, -FLT_MAX, -INFINITY, INFINITY, NAN}) {
    for (const bool clears_nans : {false, true}) {
      EXPECT_EQ(find_fault(masked_attention(masked, clears_nans), find_target("native")),
                std::nullopt)
          << masked << (clears_nans ? ", with NaNs cleared" : "");
    }
  }
}

TEST(Attention, TakesFreeLengths) {
  FreeCase example;
  const Shape queries{Sym::size("n"), 3, Sym::size("length"), 12};
  const Shape keys = with_extent(queries, 2, Sym::size("past"));
  const Value q = example.graph.add_input("q", {DType::F32, queries});
  const Value k = example.graph.add_input("k", {DType::F32, keys});
  example.graph.add_output("y", attention(q, k, -k));
  CaseBuilder builder(0);
  for (const auto& [n, length, past] :
       {std::array{1, 1, 37}, {2, 19, 70}, {1, 150, 5}, {1, 4, 0}, {1, 0, 4}, {0, 2, 2}}) {
    example.runs.push_back({builder.array(DType::F32, {n, 3, length, 12}),
                            builder.array(DType::F32, {n, 3, past, 12})});
  }
  for (const Target& target : runnable_targets()) {
    EXPECT_EQ(find_fault(example, target), std::nullopt) << describe(target);
    if (!runs_everything()) break;
  }
}

TEST(Convolutions, TakeAFreeBatch) {
  const std::vector<Target> targets = all_targets();
  for (const int seed : seeds(2)) {
    CaseBuilder builder(seed);
    FreeCase example;
    const Shape image{24, builder.random().between(5, 12), builder.random().between(5, 12)};
    const Value x = example.graph.add_input("x", {DType::F32, joined({Sym::size("n")}, image)});
    example.graph.add_output("y0", layer(builder, x, 24, centred(x, 3)) + x);
    example.graph.add_output("y1", any_chain(builder, x));
    example.graph.add_output("y2", attention(x, -x, x * 2));
    for (const int batch : {1, 3, 0})
      example.runs.push_back({builder.array(DType::F32, joined({batch}, image))});
    const Target& target = targets[(seed + 2) % targets.size()];
    ASSERT_EQ(find_fault(example, target), std::nullopt)
        << "seed " << seed << ", on " << describe(target) << '\n'
        << to_string(example.graph);
  }
}

TEST(NarrowGroups, MatchTheEvaluator) {
  const std::vector<Target> targets = all_targets();
  size_t shuffled = 0;
  const std::vector<int> sample = seeds(10);
  for (const int seed : sample) {
    CaseBuilder builder(seed);
    Random& random = builder.random();
    const Target& target = targets[seed % targets.size()];
    const int64_t groups = random.between(2, 11);
    const int64_t width = random.one_of({2, target.lanes(DType::F32) / 2});
    const Shape shape{random.between(1, 2), random.between(2, 9), random.between(2, 21),
                      groups * width};
    Value x = transpose(builder.input(DType::F32, shape, {.has_specials = random.one_in(4)}),
                        {0, 3, 1, 2});
    if (random.one_in(3)) x = maximum(x, 0);
    const Value y = layer(builder, x, x.extent(1),
                          random.one_in(2) ? centred(x, 3) : builder.window(x, 2), groups);
    const Case example = builder.finish({y.shape() == x.shape() ? y + x : y});
    shuffled += std::ranges::count(schedules_of(example.graph, target), "grouped", &Schedule::kind);
    ASSERT_EQ(find_fault(example, target), std::nullopt)
        << "seed " << seed << ", on " << describe(target) << '\n'
        << to_string(example.graph);
  }
  EXPECT_GE(shuffled, sample.size() / 2);
}

TEST(Passes, MatchTheEvaluator) {
  const std::vector<Target> targets = all_targets();
  size_t split = 0;
  const std::vector<int> sample = seeds(6);
  for (const int seed : sample) {
    CaseBuilder builder(seed);
    Random& random = builder.random();
    const Sym terms = random.one_of({144, 200, 385, 211});
    const Value x = builder.input(DType::F32, {random.between(9, 150), terms});
    const Value y = matmul(x, filters(builder, builder.graph(), {terms, random.between(17, 50)}));
    const Case example = builder.finish({maximum(y + builder.input(DType::F32, y.shape()), 0)});
    Target target = targets[seed % targets.size()];
    target.l1_bytes = 2 << 10;
    target.l2_bytes = 256 << 10;
    split += to_string(schedules_of(example.graph, target).at(0).function).find("for pass") !=
                     std::string::npos
                 ? 1
                 : 0;
    ASSERT_EQ(find_fault(example, target), std::nullopt)
        << "seed " << seed << ", on " << describe(target);
  }
  EXPECT_GE(split, sample.size() / 3);
}

TEST(ThinProducts, MatchTheEvaluatorAtEachNumberOfRows) {
  const std::vector<Target> targets = runnable_targets();
  for (const int seed : seeds(3)) {
    CaseBuilder builder(seed);
    Random& random = builder.random();
    const int64_t terms = random.one_of({3, 13, 200, 211});
    FreeCase example;
    const Value x = example.graph.add_input("x", {DType::F32, {Sym::size("rows"), terms}});
    const Value weights = filters(builder, example.graph, {terms, random.between(2, 150)});
    example.graph.add_output("y", matmul(x, weights));
    for (int rows = 0; rows < 11; ++rows)
      example.runs.push_back({builder.array(DType::F32, {rows, terms})});
    Target target = targets[seed % targets.size()];
    if (random.one_in(2)) target.l1_bytes = 2 << 10;  // For passes.
    ASSERT_EQ(find_fault(example, target), std::nullopt)
        << "seed " << seed << ", on " << describe(target);
  }
}

Value gelu(Value x) { return x * 0.5 * (erf(x * std::sqrt(0.5)) + 1); }

TEST(LongEpilogues, MatchTheEvaluator) {
  const std::vector<Target> targets = all_targets();
  size_t looped = 0;
  const std::vector<int> sample = seeds(8);
  for (const int seed : sample) {
    CaseBuilder builder(seed);
    Random& random = builder.random();
    const Shape shape{1, random.one_of({5, 24, 144}), random.between(1, 9), random.between(2, 13)};
    const Value x = builder.input(DType::F32, shape, {.has_specials = random.one_in(4)});
    Value y = random.one_in(4) ? layer(builder, x, shape[1], centred(x, 3), shape[1].value())
                               : layer(builder, x, random.between(3, 70), centred(x, 1));
    y = gelu(y) + builder.input(DType::F32, y.shape());
    Target target = targets[seed % targets.size()];
    if (random.one_in(2)) target.l1_bytes = 2 << 10;  // For passes.
    const Case example = builder.finish({y});
    looped += std::ranges::any_of(schedules_of(example.graph, target), [](const auto& schedule) {
      return to_string(schedule.function).find("for finish") != std::string::npos;
    });
    ASSERT_EQ(find_fault(example, target), std::nullopt)
        << "seed " << seed << ", on " << describe(target);
  }
  EXPECT_GE(looped, sample.size() / 3);
}

TEST(LongEpilogues, TakeFreeRowsAndColumns) {
  FreeCase example;
  const Value a = example.graph.add_input("a", {DType::F32, {Sym::size("rows"), 5}});
  const Value b = example.graph.add_input("b", {DType::F32, {5, Sym::size("columns")}});
  example.graph.add_output("y", gelu(matmul(a, b)));
  CaseBuilder builder(0);
  for (int rows = 0; rows < 18; ++rows) {
    example.runs.push_back(
        {builder.array(DType::F32, {rows, 5}), builder.array(DType::F32, {5, 120 - 7 * rows})});
  }
  for (const Target& target : runnable_targets()) {
    EXPECT_EQ(find_fault(example, target), std::nullopt) << describe(target);
    if (!runs_everything()) break;
  }
}

TEST(LongEpilogues, AreNotWrittenOutForEachSumOfATile) {
  CaseBuilder builder(0);
  const Value x = builder.input(DType::F32, {8, 4});
  const Case example = builder.finish({gelu(matmul(x, filters(builder, x.graph(), {4, 48})))});
  const std::string loops =
      to_string(schedules_of(example.graph, find_target("x86-64-v4")).at(0).function);
  // Each GELU takes one absolute value. The tile has 24 sums, and a turn finishes two rows of 3.
  int copies = 0;
  for (size_t at = 0; (at = loops.find("abs", at)) != std::string::npos; ++at) ++copies;
  EXPECT_EQ(copies, 6);
}

}  // namespace
}  // namespace ferrule::harness
