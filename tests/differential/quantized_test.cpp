// Products of quantised tensors, with every kind of zero point, on every kind of dot product.
#include <gmock/gmock.h>

#include <cmath>

#include "driver/pipeline.hpp"
#include "graph/evaluate.hpp"
#include "graph/fixed_point.hpp"
#include "graph/layers.hpp"
#include "graph/print.hpp"
#include "passes/passes.hpp"
#include "runtime/formats/cpu.hpp"
#include "support/dot_product.hpp"
#include "tests/harness/quantized_case.hpp"
#include "tests/runtime/helpers.hpp"

namespace ferrule::harness {
namespace {

std::vector<Target> all_targets() {
  std::vector<Target> targets = runnable_targets();
  for (const char* name : {"aarch64+dotprod", "aarch64", "aarch64+dotprod", "opencl"})
    targets.push_back(find_target(name));
  for (const char* name : {"x86-64-v3+vnni", "x86-64-v4+vnni"}) {
    const Target target = find_target(name);
    if (std::ranges::all_of(target.features, formats::cpu_has)) targets.push_back(target);
  }
  return targets;
}

TEST(IntegerProducts, AreExactOnEveryTarget) {
  const std::vector<Target> targets = all_targets();
  for (const int seed : seeds(36)) {
    QuantizedCase builder(seed);
    const Case example = builder.finish({builder.sums()});
    const Target& target = targets[seed % targets.size()];
    EXPECT_EQ(find_fault(example, target), std::nullopt)
        << "seed " << seed << " on " << describe(target) << "\n"
        << to_string(example.graph);
  }
}

// This covers the form that VNNI takes on a machine that has none.
TEST(IntegerProducts, KeepTheirValuesInEveryLeftType) {
  for (const int seed : seeds(30)) {
    QuantizedCase builder(seed);
    const Case example = builder.finish({builder.sums()});
    const DType left_type = std::array{DType::U8, DType::I8, DType::U8, DType::I16}.at(seed % 4);
    EXPECT_EQ(evaluate(optimize(example.graph, {}, {left_type}), example.inputs),
              evaluate(example.graph, example.inputs))
        << "seed " << seed;
  }
}

TEST(IntegerProducts, NeverSaturate) {
  constexpr int64_t kTerms = 1024;
  for (const int weight :
       {-128, -kSmallWeight - 1, -kSmallWeight, kSmallWeight, kSmallWeight + 1}) {
    CaseBuilder builder(0);
    const Value x = builder.input(Array::of({3, kTerms}, std::vector<uint8_t>(3 * kTerms, 255)));
    const std::vector weights(kTerms * 16, static_cast<int8_t>(weight));
    const Value w = constant(builder.graph(), Array::of({kTerms, 16}, weights));
    const Case example = builder.finish({matmul(centred(x, {}), centred(w, {}))});
    for (const Target& target : weight == -128 ? all_targets() : runnable_targets()) {
      EXPECT_THAT(compile_and_run(example, target).at(0).elements<int32_t>(),
                  testing::Each(255 * weight * kTerms))
          << describe(target);
    }
  }
}

TEST(IntegerProducts, OfFloatsThatWouldWrapStayFloats) {
  constexpr int64_t kTerms = 70'000;
  CaseBuilder builder(0);
  const Value x = builder.input(Array::of({1, kTerms}, std::vector<uint8_t>(kTerms, 255)));
  const Value w =
      constant(builder.graph(), Array::of({kTerms, 4}, std::vector<int8_t>(kTerms * 4, -128)));
  const Case example = builder.finish({matmul(cast(x, DType::F32), cast(w, DType::F32))});
  EXPECT_THAT(compile_and_run(example, find_target("native")).at(0).elements<float>(),
              testing::Each(testing::FloatNear(255.F * -128 * kTerms, 1e6)));
}

/// The assembly of all a graph's kernels.
std::string assembly_of(const Graph& graph, const char* target) {
  const test::TemporaryFolder folder;
  compile_graph(graph, find_target(target), {.dump_ir = folder.path()});
  std::string text;
  for (const auto& file : std::filesystem::directory_iterator(folder / "kernels")) {
    if (file.path().extension() == ".s") text += test::contents(file);
  }
  return text;
}

TEST(IntegerProducts, UseEachTargetsInstruction) {
  QuantizedCase builder(0);
  const auto real = [&](const Shape& shape, bool is_weight) {
    const Array steps = steps_of(builder.random(), DType::I8, shape);
    const Value x = is_weight ? constant(builder.graph(), steps) : builder.input(steps);
    return (cast(x, DType::F32) - (is_weight ? 0 : 3)) * 0.5;
  };
  const Case example = builder.finish({matmul(real({24, 64}, false), real({64, 64}, true))});
  for (const auto& [target, instruction] : {std::pair{"x86-64-v2", "pmaddwd\t"},
                                            {"x86-64-v3", "vpmaddwd\t[^\n]*ymm"},
                                            {"x86-64-v4", "vpmaddwd\t[^\n]*zmm"},
                                            {"x86-64-v3+vnni", "vex.\tvpdpbusd\t[^\n]*ymm"},
                                            {"x86-64-v4+vnni", "vpdpbusd\t[^\n]*zmm"},
                                            {"aarch64", "smlal"},
                                            {"aarch64+dotprod", "sdot\t"}}) {
    EXPECT_THAT(assembly_of(example.graph, target), testing::ContainsRegex(instruction)) << target;
  }
  EXPECT_THAT(assembly_of(example.graph, "aarch64+dotprod"),
              testing::Not(testing::HasSubstr("ushll")));
}

TEST(IntegerProducts, AreAllThatNeedAnExtension) {
  if (formats::cpu_has("avxvnni") || !formats::cpu_has("avx2")) GTEST_SKIP() << "needs plain AVX2";
  const Target target = find_target("x86-64-v3+vnni");
  QuantizedCase floats(0);
  const Value x = floats.input(DType::F32, {8, 8});
  EXPECT_EQ(find_fault(floats.finish({matmul(x, x)}), target), std::nullopt);
  QuantizedCase integers(0);
  const Value steps = centred(integers.input(DType::U8, {8, 8}), std::nullopt);
  EXPECT_REFUSED(compile_and_run(integers.finish({matmul(steps, steps)}), target), "avxvnni");
}

TEST(NarrowWeights, AreDecodedInTheirKernel) {
  const std::vector<Target> targets = all_targets();
  for (const int seed : seeds(12)) {
    QuantizedCase builder(seed);
    Random& random = builder.random();
    const DType type = random.one_of({DType::I4, DType::U4, DType::I8, DType::U8});
    const int64_t block = random.one_of({16, 32, 256});
    const int64_t terms = random.one_of({256, 1024, 255, 264});
    const int64_t columns = random.one_of({72, 77, 128});
    const Value x = builder.input(DType::F32, {random.one_of({1, 7, 9, 26}), terms});
    const Value weights =
        random.one_in(4)
            ? cast(constant(builder.graph(), builder.array(random.one_of({DType::F16, DType::BF16}),
                                                           {terms, columns})),
                   DType::F32)
            : builder.block_weights(type, terms, columns, block);
    const Target& target = targets[seed % targets.size()];
    EXPECT_EQ(find_fault(builder.finish({matmul(x, weights)}), target), std::nullopt)
        << "seed " << seed << " on " << describe(target);
  }
}

TEST(NarrowWeights, StayPacked) {
  constexpr int64_t kSide = 512;
  constexpr int64_t kBlock = 128;
  for (const DType type : {DType::I4, DType::U8}) {
    for (const char* target : {"native", "opencl"}) {
      QuantizedCase builder(1);
      const Value x = builder.input(DType::F32, {Sym(3), kSide});
      const Case example =
          builder.finish({matmul(x, builder.block_weights(type, kSide, kSide, kBlock))});
      // The rest is for the blocks' scales and zero points, and for the last panel's padding.
      EXPECT_LE(compile_graph(example.graph, find_target(target), {}).summary.weight_bytes,
                kSide * kSide * width_of(type) / 8 * 5 / 4)
          << name_of(type) << " on " << target;
    }
  }
}

TEST(Steps, CastsSaturateInEveryLane) {
  std::vector<double> numbers{NAN, INFINITY, -INFINITY, -0.0, 0.99, -0.99, 0x1p31 - 128};
  for (const int bits : {7, 8, 15, 16, 31, 32}) {
    for (const double offset : {-1.5, -1.0, -0.5, 0.0, 0.5, 1.0}) {
      numbers.push_back(std::ldexp(1, bits) + offset);
      numbers.push_back(-numbers.back());
    }
  }
  CaseBuilder builder(0);
  const Value doubles = builder.input(Array::of({std::ssize(numbers)}, numbers));
  std::vector<Value> outputs;
  for (const Value x : {doubles, cast(doubles, DType::F32)}) {
    for (const DType type : {DType::I8, DType::U8, DType::I16, DType::U16, DType::I32})
      outputs.push_back(cast(x, type));
  }
  const Case example = builder.finish(outputs);
  for (const Target& target : runnable_targets())
    EXPECT_EQ(compile_and_run(example, target), evaluate(example.graph, example.inputs));
}

// The cheaper conversions must give the very bits that the casts would.
TEST(Steps, RoundAndComeBackExactly) {
  const std::vector<Target> targets = all_targets();
  for (const int seed : seeds(18)) {
    CaseBuilder builder(seed);
    Random& random = builder.random();
    const DType type = random.one_of({DType::I8, DType::U8, DType::I16, DType::U16, DType::I4});
    const auto zero = [&] { return builder.weights(steps_of(random, type, {})); };
    std::vector<float> numbers{NAN, INFINITY, -INFINITY, -0.F, 3e9, -3e9, 1e-30F, -0.25};
    for (int i = -600; i < 600; ++i) numbers.push_back(static_cast<float>(i) / 2);
    const Value x = builder.input(Array::of({std::ssize(numbers)}, numbers));
    const Value own = zero();
    const Value steps = round_to_steps(x, own, type);
    const Value other = random.one_in(2) ? own : zero();
    const DType wide = random.one_of({DType::F32, DType::F32, DType::I16, DType::U8});
    const Value back = wide == DType::F32 && random.one_in(2)
                           ? cast(steps, wide) - cast(other, wide)
                           : cast(centred(steps, other), wide);
    const Case example = builder.finish({back});
    EXPECT_EQ(compile_and_run(example, targets[seed % targets.size()]),
              evaluate(example.graph, example.inputs))
        << "seed " << seed;
  }
}

TEST(Steps, AreRescaledExactlyAtEveryExtreme) {
  const std::vector<int32_t> extremes{INT32_MIN, INT32_MIN + 1, -(1 << 30), -3, -1, 0, 1,
                                      3,         1 << 30,       INT32_MAX};
  std::vector<int32_t> sums;
  std::vector<int32_t> factors;
  std::vector<int32_t> shifts;
  for (const int32_t sum : extremes) {
    for (const int32_t factor : extremes) {
      for (const int32_t shift : {0, 1, 2, 30, 31}) {
        sums.push_back(sum);
        factors.push_back(factor);
        shifts.push_back(shift);
      }
    }
  }
  // The last vector has an odd number of lanes, or an even one.
  for (const int64_t count : {499, 500}) {
    CaseBuilder builder(0);
    std::vector<Value> operands;
    for (const auto& values : {sums, factors, shifts})
      operands.push_back(slice(builder.input(Array::of({500}, values)), 0, 0, count));
    const auto rescaled = [](std::span<const Expr> at) {
      return shift_rounding(multiply_high(at[0], at[1]), at[2]);
    };
    const auto rectified = [&](std::span<const Expr> at) {
      return greatest(rescaled(at), int32(0));
    };
    const auto halved = [](std::span<const Expr> at) {
      return multiply_high(at[0], int32(1 << 30));
    };
    const Case example = builder.finish(
        {map(operands, rescaled), map(operands, rectified), map({operands[0]}, halved)});
    for (const Target& target : all_targets())
      EXPECT_EQ(compile_and_run(example, target), evaluate(example.graph, example.inputs))
          << describe(target);
  }
}

}  // namespace
}  // namespace ferrule::harness
