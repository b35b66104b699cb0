// What the printer makes of indices and operators.
#include <gmock/gmock.h>

#include "codegen/c/indices.hpp"
#include "tests/gpu/layers.hpp"

namespace ferrule::c_backend {
namespace {

TEST(Indices, AreWideOnlyWhereTheyMightPass32Bits) {
  Source out;
  IndexPrinter indices(out);
  const Sym thread = Sym::variable("thread", 0, 256);
  indices.value(Sym::variable("block", 1, 1 << 22) * 256 + thread);
  EXPECT_EQ(indices.value(Sym::variable("block", 2, 1 << 23) * 256 + thread + 1), "(i64)i1_ + 1");
  indices.value(thread * Sym::size("s0"));
  EXPECT_EQ(out.text(),
            "  const i32 i0_ = thread_0 + block_1 * 256;\n"
            "  const i64 i1_ = (i64)thread_0 + (i64)block_2 * 256;\n"
            "  const i64 i2_ = (i64)thread_0 * s0;\n");
}

TEST(Indices, ADivisionByAFreeSizeLeavesTheBlocksThatDoNotChangeIt) {
  Source out;
  IndexPrinter indices(out);
  const Sym thread = Sym::variable("thread", 0, 256);
  indices.start(thread);
  indices.block("if (a)", [] {}, [&] { indices.value(thread / Sym::size("s0") * 2); });
  EXPECT_EQ(out.text(),
            "  const i32 i0_ = (u64)thread_0 / (u64)(s0 < 1 ? 1 : s0);\n"
            "  if (a) {\n"
            "  } else {\n"
            "    const i32 i1_ = i0_ * 2;\n"
            "  }\n");
}

TEST(Operators, MeanWhatTheEvaluatorSaysOnEveryType) {
  using namespace harness;
  for (const DType dtype : arithmetic_types()) {
    const Case example =
        case_of(std::vector(3, Shape{31, 9}), every_operator, dtype, {-300, 300, true});
    EXPECT_EQ(find_fault(example, gpu_target("opencl")), std::nullopt) << name_of(dtype);
  }
}

}  // namespace
}  // namespace ferrule::c_backend
