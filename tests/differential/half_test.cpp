// Conversions to and from float16 in compiled code, which must give just what the evaluator does.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "driver/pipeline.hpp"
#include "graph/evaluate.hpp"
#include "tests/harness/case_builder.hpp"
#include "tests/harness/free_sizes.hpp"

namespace ferrule::harness {
namespace {

/// AArch64, OpenCL, and each x86 level that the host can run, since each converts in its own way.
std::vector<Target> levels() {
  const Target native = find_target("native");
  if (native.architecture != Architecture::X86_64) return {native};
  std::vector<Target> targets{find_target("aarch64"), find_target("opencl")};
  for (const char* name : {"x86-64-v2", "x86-64-v3", "x86-64-v4"}) {
    if (name <= native.name) targets.push_back(find_target(name));
  }
  return targets;
}

std::vector<DType> other_types() {
  std::vector<DType> types;
  for (int code = 0; code <= static_cast<int>(DType::F64); ++code)
    types.push_back(static_cast<DType>(code));
  std::erase(types, DType::F16);
  return types;
}

Array every_half() {
  Array halves(DType::F16, {1 << 16});
  for (int bits = 0; bits < halves.size(); ++bits)
    halves.elements<Half>()[bits] = std::bit_cast<Half>(static_cast<uint16_t>(bits));
  return halves;
}

/// Each point at which rounding to float16 changes, its neighbours, and random bits.
template <class Real>
Array hard_reals() {
  using Limits = std::numeric_limits<Real>;
  std::vector<Real> values;
  const auto add = [&](Real value) { values.insert(values.end(), {value, -value}); };
  for (const Real value : {Real{0}, Limits::denorm_min(), Limits::min(), Limits::max(),
                           Limits::infinity(), Limits::quiet_NaN()})
    add(value);
  const Array halves = every_half();
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const double next = std::min(element(halves, bits + 1).as_real(), 65536.0);
    const auto tie = static_cast<Real>((element(halves, bits).as_real() + next) / 2);
    for (const Real towards : {Real{0}, tie, Limits::max()}) add(std::nextafter(tie, towards));
  }
  Random random(0);
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  for (int i = 0; i < 10'000; ++i) add(std::bit_cast<Real>(static_cast<Bits>(random.bits())));
  // A NaN whose payload lies wholly in the bits that are cut off.
  add(std::bit_cast<Real>(std::bit_cast<Bits>(Limits::infinity()) + 1));
  return Array::of({std::ssize(values)}, values);
}

void expect_exact_results(const Case& example) {
  std::vector<Expected> expected;
  for (const Array& result : evaluate(example.graph, example.inputs))
    expected.push_back({result, Array(DType::F64, result.shape())});
  for (const Target& target : levels()) {
    const std::vector<Array> outputs = compile_and_run(example, target);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_EQ(find_difference(outputs.at(i), expected[i]), std::nullopt)
          << target.name << ", output " << i;
  }
}

TEST(Float16, EveryValueIsCastToEveryType) {
  CaseBuilder builder(0);
  const Value x = builder.input(every_half());
  std::vector<Value> outputs;
  for (const DType type : other_types()) outputs.push_back(cast(x, type));
  expect_exact_results(builder.finish(outputs));
}

TEST(Float16, FloatsAreRoundedOnce) {
  CaseBuilder builder(0);
  const Value single = cast(builder.input(hard_reals<float>()), DType::F16);
  const Value wide = builder.input(hard_reals<double>());
  // Casts that are spelt out each keep their rounding.
  expect_exact_results(builder.finish({single, cast(wide, DType::F16), cast(single, DType::F32),
                                       cast(cast(wide, DType::F32), DType::F16)}));
}

TEST(Float16, IntegersAreRoundedOnce) {
  CaseBuilder builder(0);
  std::vector<Value> outputs;
  for (const DType type : other_types()) {
    if (is_float(type)) continue;
    const Array numbers = builder.array(type, {4001});
    for (int64_t i = 0; i < 3000; ++i) {
      const int64_t near_overflow = builder.random().between(65'500, 65'540);
      const int64_t number =
          i % 10 == 0 ? near_overflow : builder.random().between(-70'000, 70'000);
      set_element(numbers, i, Scalar::integer(type, number));
    }
    outputs.push_back(cast(builder.input(numbers), DType::F16));
  }
  expect_exact_results(builder.finish(outputs));
}

/// Conversions both ways over a shape, and a pad, whose loads have masks.
void add_conversions(Graph& graph, const Shape& shape) {
  const auto add = [&](DType from, const auto& body) {
    const Value x = graph.add_input(fmt::format("x{}", graph.inputs().size()), {from, shape});
    graph.add_output(fmt::format("y{}", graph.outputs().size()), body(x));
  };
  add(DType::F16, [](Value x) { return cast(x, DType::F64); });
  add(DType::F64, [](Value x) { return cast(x, DType::F16); });
  add(DType::F16, [](Value x) { return pad(x, {3}, {2}, Scalar::real(DType::F16, -1.5)); });
}

TEST(Float16, MasksKeepInsideTheBuffers) {
  FreeCase example;
  add_conversions(example.graph, {Sym::size("n")});
  CaseBuilder builder(0);
  for (const int length : {0, 1, 3, 8, 15, 17, 131}) {
    example.runs.push_back({builder.array(DType::F16, {length}),
                            builder.array(DType::F64, {length}),
                            builder.array(DType::F16, {length})});
  }
  for (const Target& target : levels())
    EXPECT_EQ(find_fault(example, target), std::nullopt) << target.name;
}

TEST(Float16, NoTargetNeedsALibraryForVectorsOfAnyWidth) {
  Graph graph;
  for (const int length : {1, 2, 3, 7, 13, 16}) add_conversions(graph, {length});
  // Linking fails if a kernel calls a function.
  for (const char* name : {"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"})
    EXPECT_FALSE(compile_graph(graph, find_target(name), {}).library.empty()) << name;
}

}  // namespace
}  // namespace ferrule::harness
