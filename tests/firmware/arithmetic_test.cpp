// The cheaper forms of arithmetic, and the functions that stand in for a maths library, at the
// values where they could differ.
#include <cmath>

#include "graph/evaluate.hpp"
#include "import/tflite/quantized.hpp"
#include "tests/firmware/c_harness.hpp"
#include "tests/firmware/int8_networks.hpp"
#include "tests/runtime/helpers.hpp"

namespace ferrule::harness {
namespace {

using testing::HasSubstr;
using testing::Not;

/// For each factor, a column of the sums around every place where a scaled sum changes.
Array sums_near_steps(const std::vector<double>& factors, int64_t most) {
  std::vector<int32_t> sums;
  const auto add_row = [&](const auto& sum_for) {
    for (const double factor : factors)
      sums.push_back(static_cast<int32_t>(std::clamp<double>(sum_for(factor), -most - 1, most)));
  };
  for (int step = -260; step <= 260; ++step) {
    for (int near = -2; near <= 2; ++near)
      add_row(
          [&](double factor) { return std::floor((step - 0.5) / std::max(factor, 1e-20)) + near; });
  }
  for (int near = 0; near < 3; ++near) {
    add_row([&](double) { return most - near; });
    add_row([&](double) { return -most - 1 + near; });
  }
  return Array::of({std::ssize(sums) / std::ssize(factors), std::ssize(factors)}, sums);
}

void expect_exact(const Case& example) {
  for (const char* target : {"cortex-m4", "cortex-m55"})
    EXPECT_EQ(find_fault_in_c(example, target, Where::Board), std::nullopt) << target;
}

TEST(Requantising, RoundsTwiceAsWritten) {
  CaseBuilder builder(0);
  std::vector<Value> outputs;
  for (const std::vector<double>& factors : {std::vector{0.25, 0.0123, 0x1p-11, 0.49999},
                                             {0., 0.003, 1e-12, 0x1p-30},
                                             {0.5, 0.7, 1.9, 0.01}}) {
    // Sums of any size, and sums whose range is known.
    for (const int64_t most : {int64_t{INT32_MAX}, int64_t{1} << 24}) {
      const Value sums = clamp(builder.input(sums_near_steps(factors, most)), -most - 1, most);
      const Value steps = tflite::rescale(sums, factors);
      outputs.push_back(cast(clamp(steps, 0, 255) + -128, DType::I8));
      outputs.push_back(cast(clamp(steps, -133, 122) + 5, DType::I8));
    }
  }
  expect_exact(builder.finish(outputs));
}

Case scaled_in_float64(const std::vector<double>& factors) {
  CaseBuilder builder(0);
  const Value sums = builder.input(sums_near_steps(factors, INT32_MAX));
  const Value steps = tflite::nearest_integer(cast(sums, DType::F64) *
                                              tflite::per_channel(builder.graph(), factors));
  return builder.finish({cast(clamp(steps, -133, 122) + 5, DType::I8)});
}

TEST(Requantising, NeedsNoFloatsForAnOrdinaryScale) {
  const Case example =
      scaled_in_float64({0.125, 0.1, 1. / 6, 0.00123456789, 0x1p-20, 3e-5, 1e-30, 0});
  EXPECT_THAT(compile_c(example.graph, "cortex-m4").sources.at("model.c"), Not(HasSubstr("f64")));
  expect_exact(example);
}

TEST(Requantising, KeepsFloatsForAScaleThatIntegersMiss) {
  const Case example = scaled_in_float64({0.01, 0.75});
  EXPECT_THAT(compile_c(example.graph, "cortex-m4").sources.at("model.c"), HasSubstr("f64"));
  expect_exact(example);
}

TEST(Requantising, InFloatsClampsAnIntegerOnlyIfThatIsSmall) {
  CaseBuilder builder(0);
  std::vector<Value> outputs;
  for (const double scale : {0.5, 64., 4096., 1e30, HUGE_VAL}) {
    const Value sums = builder.input(steps_of(builder.random(), DType::I16, {512}));
    const Value real = cast(sums / 64, DType::F32) * scale;
    for (const DType type : {DType::I8, DType::U8}) {
      const Value zero = generate(builder.graph(), {}, Scalar::integer(type, 7));
      outputs.push_back(round_to_steps(cast(sums, DType::F32) * scale / 64, zero, type));
      outputs.push_back(round_to_steps(real, std::nullopt, type));
    }
  }
  const Case example = builder.finish(outputs);
  for (const char* target : {"cortex-m4", "cortex-m55"}) {
    EXPECT_EQ(run_c(compile_c(example.graph, target), example, Where::Board),
              evaluate(example.graph, example.inputs))
        << target;
  }
}

// Two columns share a word only while the odd one's sum stays below 2^23.
TEST(MixedSums, AreExactOnBothSidesOfTheirLimit) {
  CaseBuilder builder(0);
  std::vector<Value> outputs;
  for (const auto& [terms, even, odd] : {std::tuple{516, -127, -127},
                                         {516, -128, 127},
                                         {520, 127, -127},
                                         {64, -1, -128},
                                         {64, 0, -128}}) {
    std::vector<int8_t> weights;
    for (int i = 0; i < terms * 2; ++i) weights.insert(weights.end(), {int8_t(even), int8_t(odd)});
    const Value x = builder.input(Array::of({4, terms}, std::vector<int8_t>(4 * terms, -128)));
    outputs.push_back(
        matmul(cast(x, DType::I32),
               cast(constant(builder.graph(), Array::of({terms, 4}, weights)), DType::I32)));
  }
  expect_exact(builder.finish(outputs));
}

TEST(FloatFunctions, MatchTheEvaluatorOnAnyBits) {
  CaseBuilder builder(0);
  std::vector<Value> outputs;
  for (const DType dtype : {DType::F32, DType::F64}) {
    const Array values = builder.array(dtype, {4096}, {-70'000, 70'000, true});
    for (std::byte& byte : values.bytes().first(values.bytes().size() / 2))
      byte = static_cast<std::byte>(builder.random().bits());
    for (int i = 0; i < 512; ++i) {
      const double few_bits = static_cast<double>(builder.random().between(-4096, 4096));
      const auto exponent = static_cast<int>(builder.random().between(-36, 4));
      set_element(values, i,
                  Scalar::real(dtype, std::ldexp(few_bits, i % 16 == 0 ? -1060 : exponent)));
    }
    const Value x = builder.input(values);
    for (const Op op : {Op::Abs, Op::Sqrt, Op::Floor, Op::Ceil, Op::Round})
      outputs.push_back(apply(op, {x}));
    outputs.push_back(cast(x, DType::F16));
  }
  const Array halves(DType::F16, {1 << 16});
  for (size_t i = 0; i < halves.bytes().size(); ++i)
    halves.bytes()[i] = static_cast<std::byte>(i % 2 == 0 ? i / 2 : i / 512);
  outputs.push_back(cast(builder.input(halves), DType::F32));

  const Case example = builder.finish(outputs);
  const std::vector<Array> exact = evaluate(example.graph, example.inputs);
  for (const Where where : {Where::Host, Where::Board}) {
    const std::vector<Array> results = run_c(compile_c(example.graph, "cortex-m4"), example, where);
    for (size_t i = 0; i < exact.size(); ++i) {
      EXPECT_EQ(find_difference(results[i], {exact[i], Array(DType::F64, exact[i].shape())}),
                std::nullopt)
          << "output " << i;
    }
  }
}

}  // namespace
}  // namespace ferrule::harness
