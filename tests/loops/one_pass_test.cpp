// Kernels with several outputs, long reductions, and whole graphs as one function.
#include <gmock/gmock.h>

#include <algorithm>

#include "driver/whole.hpp"
#include "tests/loops/kernels.hpp"

namespace ferrule {
namespace {

using testing::HasSubstr;
using Scope = loops::Buffer::Scope;

WholeFunction whole(const Graph& graph, const std::vector<int>& assigned = {},
                    const std::map<std::string, int64_t>& attrs = {}) {
  Dump dump({});
  return schedule_whole(optimize(graph), assigned, find_target("x86-64-v3"), attrs, dump);
}

size_t parallel_loops(const loops::Function& function) {
  return std::ranges::count_if(function.body, [](const loops::Statement& statement) {
    const auto* loop = std::get_if<loops::For>(&statement.kind);
    return loop != nullptr && loop->parallel;
  });
}

int64_t scratch(const loops::Function& function) {
  return (scratch_bytes(function, Scope::Call) + scratch_bytes(function, Scope::Thread)).value();
}

constexpr int64_t kRows = 2048;
constexpr int64_t kColumns = 512;
constexpr int64_t kTensorBytes = kRows * kColumns * 4;

class OnePass : public testing::Test {
 protected:
  TestGraph g;
  const Value a = g.input("a", {kRows, kColumns});
  const Value b = g.input("b", {kRows, kColumns});
};

TEST_F(OnePass, MapsThatShareInputsNeedNoScratch) {
  const Value shared = exp(a * b);
  const loops::Function function =
      whole(g.returning({shared + a, shared - b, shared + a})).function;
  EXPECT_EQ(parallel_loops(function), 1);
  EXPECT_EQ(scratch(function), 0);
}

TEST_F(OnePass, AnOutputIsSummedWhileItIsInTheCache) {
  const Value product = a * b;
  const loops::Function function =
      whole(g.returning({product, reduce(Op::Add, product, {0, 1}, false)})).function;
  EXPECT_EQ(parallel_loops(function), 1);
  EXPECT_LT(scratch(function), kTensorBytes / 1000);
}

TEST_F(OnePass, ALossAndItsGradientShareAPassEvenIfTheyFitTheCache) {
  const Value error = exp(g.input("x", {50000})) - 1;
  const loops::Function function =
      whole(g.returning({error * 2, reduce(Op::Add, error * error, {0}, false)})).function;
  EXPECT_LE(scratch(function), 50000);
}

TEST_F(OnePass, AnOutputJoinsASumWhoseLastChunkIsShort) {
  for (const Shape& shape : {Shape{1'000'003}, Shape{30'521, 768}}) {
    TestGraph ragged;
    const Value x = ragged.input("x", shape) + 1;
    const Value total = reduce(Op::Add, x * x, identity_order(shape.size()), false);
    const loops::Function function = whole(ragged.returning({x, total})).function;
    EXPECT_EQ(parallel_loops(function), 1);
    EXPECT_LT(scratch(function), product(shape).value() / 4);
  }
}

TEST_F(OnePass, AMapChoosesBetweenThePartsOfAConcatenation) {
  const loops::Function function = whole(g.returning({concat({a * a, b}, 1) + 1})).function;
  EXPECT_EQ(parallel_loops(function), 1);
  EXPECT_EQ(scratch(function), 0);
}

TEST_F(OnePass, ColumnsAreSummedInChunksOfRows) {
  const loops::Function function =
      whole(g.returning({reduce(Op::Add, a * b, {0}, false)})).function;
  EXPECT_GE(parallel_loops(function), 1);
  // A tile takes eight neighbouring vectors of one chunk.
  EXPECT_THAT(to_string(function), testing::ContainsRegex("for column[0-9]+ < 8:"));
  EXPECT_GT(scratch(function), 0);
  EXPECT_LE(scratch(function), kTensorBytes / 32);
}

TEST_F(OnePass, ARowsStatisticsAreOutputsOfItsTasks) {
  const Value sums = reduce(Op::Add, a, {1}, true);
  const loops::Function function = whole(g.returning({sums, a / sums})).function;
  EXPECT_EQ(parallel_loops(function), 1);
  EXPECT_EQ(scratch(function), 0);
}

TEST_F(OnePass, ASwapIsDoneInRegisters) {
  EXPECT_EQ(scratch(whole(g.returning({a + b, a - b}), {0, 1}).function), 0);
}

TEST_F(OnePass, AnUpdateWaitsForAReductionOfTheOldContents) {
  const Value columns = reduce(Op::Max, a * a, {0}, false);
  const Value rows = reduce(Op::Add, a * b, {1}, false);
  EXPECT_LE(scratch(whole(g.returning({columns, rows, a + b}), {0}).function), kTensorBytes / 16);
}

TEST_F(OnePass, AnUpdateThatReadsOtherElementsGoesThroughATemporary) {
  const Value reversed = slice(a, 0, kRows - 1, kRows, -1);
  EXPECT_EQ(scratch(whole(g.returning({reversed + b}), {0}).function), kTensorBytes);
}

TEST_F(OnePass, AttributesOverrideTheChoicesThatAreListed) {
  const Graph& graph = g.returning({a + b});
  const std::string name = "kernel0.out2.task0";
  EXPECT_EQ(std::ranges::count(whole(graph).choices, name, &Choice::name), 1);
  EXPECT_THAT(to_string(whole(graph, {}, {{name, 1024}}).function), HasSubstr("< 2:"));
  EXPECT_THAT([&] { whole(graph, {}, {{name, 0}}); },
              testing::ThrowsMessage<Error>(HasSubstr("must be from 1 to 2048")));
  EXPECT_THAT([&] { whole(graph, {}, {{"tile", 4}}); },
              testing::ThrowsMessage<Error>(HasSubstr("no attribute 'tile'")));
}

}  // namespace
}  // namespace ferrule
