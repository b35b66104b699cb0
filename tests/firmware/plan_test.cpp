// The arena: outputs over their inputs, bands, and the limit.
#include "emit/arena.hpp"
#include "emit/firmware/turns.hpp"
#include "graph/sequential.hpp"
#include "tests/firmware/c_harness.hpp"
#include "tests/firmware/int8_networks.hpp"
#include "tests/runtime/helpers.hpp"

namespace ferrule::harness {
namespace {

/// Blocks of a pointwise expansion, a depthwise convolution and a projection, with a residual.
Case inverted_residuals() {
  Int8Network network(1);
  Int8Network::Activation x = network.convolution(network.image(24, 16, 3), 8, 3);
  for (int block = 0; block < 2; ++block) {
    const auto wide = network.convolution(network.convolution(x, 32, 1), 32, 3, 1, 32);
    x = network.sum(network.convolution(wide, 8, 1), x);
  }
  return network.finish({network.fully_connected(x, 10).steps});
}

TEST(Plan, OverlapsEachOutputWithItsInput) {
  constexpr int64_t kRowBytes = 16 * 16;
  Int8Network network(0);
  Int8Network::Activation x = network.image(32, 16, 16);
  for (int layer = 0; layer < 5; ++layer)
    x = network.convolution(x, 16, 3, 1, layer % 2 == 0 ? 16 : 1);
  const Case example = network.finish({x.steps});
  // One tensor, about a row for each of three overlaps, and four positions' windows.
  EXPECT_LE(compile_c(example.graph, "cortex-m4").summary.arena_bytes,
            32 * kRowBytes + 3 * 2 * kRowBytes + 4 * 144 * 2);
  EXPECT_EQ(find_fault_in_c(example, "cortex-m4", Where::Host), std::nullopt);
}

TEST(Plan, KeepsAnInputThatIsReadBackwardsApart) {
  CaseBuilder builder(0);
  const Value stored = scan(Op::Add, builder.input(DType::I32, {64}), 0);
  const Value reversed = scan(Op::Add, slice(stored, 0, 63, 64, -1), 0);
  const Case example = builder.finish({reversed});
  EXPECT_GE(compile_c(example.graph, "c").summary.arena_bytes, 2 * 64 * 4 - 16);
  EXPECT_EQ(find_fault_in_c(example, "c", Where::Host), std::nullopt);
}

TEST(Plan, MeetsEveryLimitDownToTheLeast) {
  const Case example = inverted_residuals();
  const CompiledModel whole = compile_c(example.graph, "cortex-m4");
  const uint64_t least = least_ram(example.graph, "cortex-m4");
  EXPECT_LT(least, whole.summary.arena_bytes * 2 / 3);
  EXPECT_EQ(compile_c(example.graph, "cortex-m4", whole.summary.arena_bytes).sources,
            whole.sources);
  EXPECT_REFUSED(compile_c(example.graph, "cortex-m4", least - 1),
                 fmt::format("the least that would is {}", least));

  const std::vector<Expected> expected = expected_outputs(example.graph, example.inputs);
  for (const uint64_t limit : {whole.summary.arena_bytes - 1, least}) {
    const CompiledModel model = compile_c(example.graph, "cortex-m4", limit);
    EXPECT_LE(model.summary.arena_bytes, limit);
    EXPECT_NO_THROW(check_outputs(example.graph, run_c(model, example, Where::Host), expected));
  }
}

TEST(Plan, KeepsATransposedConvolutionInBytes) {
  Int8Network network(0);
  const Case example = network.finish({network.upsampling(network.image(15, 15, 8), 8, 4).steps});
  // Its four phases, each with a row and a column to spare, and some scratch.
  EXPECT_LE(compile_c(example.graph, "cortex-m4").summary.arena_bytes, 4 * 16 * 16 * 8 + 512);
  EXPECT_EQ(find_fault_in_c(example, "cortex-m4", Where::Host), std::nullopt);
}

TEST(Plan, RunsALongSignalInAFewRows) {
  Int8Network network(0);
  Int8Network::Activation x = network.image(5001, 1, 4);
  for (const int stride : {1, 2, 3}) x = network.convolution(x, 4, 3, stride);
  const Case example = network.finish({x.steps});
  EXPECT_LE(least_ram(example.graph, "cortex-m4"), 256);
  EXPECT_EQ(find_fault_in_c(example, "cortex-m4", Where::Board, true), std::nullopt);
}

TEST(Plan, KnowsWhichRowsATablePicks) {
  CaseBuilder builder(0);
  const Value x = builder.input(DType::F32, {40, 8});
  const Value wide = matmul(x, constant(builder.graph(), builder.array(DType::F32, {8, 32})));
  std::vector<int64_t> picks;
  for (int64_t row = 0; row < 60; ++row) picks.push_back((row * 2 / 3) ^ (row % 2));
  const Case example =
      builder.finish({take(wide, constant(builder.graph(), Array::of({60}, picks)), 0)});
  EXPECT_LE(least_ram(example.graph, "c"), 3 * 32 * 4);
  EXPECT_EQ(find_fault_in_c(example, "c", Where::Host, true), std::nullopt);
}

TEST(Turns, UnfoldToWhatTheyWere) {
  for (const int seed : seeds(200)) {
    Random random(seed);
    const auto some = [&](int most) {
      std::vector<uint8_t> turns(random.below(most));
      for (uint8_t& turn : turns) turn = random.below(3);
      return turns;
    };
    std::vector<uint8_t> all = some(10);
    const std::vector<uint8_t> period = some(8);
    for (int laps = random.below(100); laps-- > 0;) all = joined(all, period);
    all = joined(all, some(10));

    const auto [table, begin, end, repeats] = firmware::fold_turns(all);
    std::vector<uint8_t> unfolded(table.begin(), table.begin() + begin);
    for (int lap = 0; lap < repeats; ++lap)
      unfolded.insert(unfolded.end(), table.begin() + begin, table.begin() + end);
    unfolded.insert(unfolded.end(), table.begin() + end, table.end());
    EXPECT_EQ(unfolded, all) << "seed " << seed;
    EXPECT_LE(table.size(), 60) << "seed " << seed;
  }
}

TEST(Pack, OverlapsBlocksOnlyAsPermitted) {
  for (const int seed : seeds(50)) {
    Random random(seed);
    std::vector<Lifetime> blocks;
    std::vector<Overlap> overlaps;
    for (int step = 0; step < 12; ++step) {
      const int last = step + random.one_of({1, 1, 1, 3});
      blocks.push_back({step, last, random.between(1, 100)});
      for (int input = 0; input < step; ++input) {
        if (blocks[input].last == step)
          overlaps.push_back(
              {input, step, random.between(-blocks[step].bytes, blocks[input].bytes)});
      }
    }
    const std::vector<int64_t> offsets = pack(blocks, overlaps).value();
    for (int a = 0; a < blocks.size(); ++a) {
      for (int b = a + 1; b < blocks.size() && blocks[b].first <= blocks[a].last; ++b) {
        const auto permit = std::ranges::find_if(overlaps, [&](const Overlap& overlap) {
          return overlap.input == a && overlap.output == b;
        });
        const int64_t lead = permit != overlaps.end() ? permit->lead : -blocks[b].bytes;
        EXPECT_TRUE(offsets[b] <= offsets[a] + lead || offsets[b] >= offsets[a] + blocks[a].bytes)
            << "seed " << seed << ": blocks " << a << " and " << b;
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::harness
