// Examples for symbolic integers, shapes, arrays, element types and targets.
#include <gmock/gmock.h>

#include "support/arithmetic.hpp"
#include "support/scoped_map.hpp"
#include "support/shape.hpp"
#include "support/target.hpp"

namespace ferrule {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const Sym n = Sym::size("n");
const Sym i = Sym::axis(0, 5);
const Sym j = Sym::axis(1, 8);
const Sym k = Sym::axis(2, n);

TEST(Sym, HasOneSpellingForAPolynomial) {
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ((i + j).hash(), (j + i).hash());
  EXPECT_EQ(min(i, j), min(j, i));
  EXPECT_EQ(i * j - j * i, 0);
  EXPECT_EQ(Sym::axis(3, 1), 0);
}

TEST(Sym, DividesDownwards) {
  EXPECT_EQ(Sym(-7) / 2, -4);
  EXPECT_EQ(Sym(-7) % 3, 2);
  EXPECT_EQ(ceil_div(Sym(7), 2), 4);
  EXPECT_THROW(n / 0, Error);
  EXPECT_THROW(n % -2, Error);
}

TEST(Sym, RemovesDivisionsByRanges) {
  EXPECT_EQ((i * 8 + j) / 8, i);
  EXPECT_EQ((i * 8 + j) % 8, j);
  EXPECT_EQ((i * 8 + j) / 16, i / 2);
  EXPECT_EQ((i * n + k) / n, i);
  EXPECT_EQ((i * n + k) % n, k);
  EXPECT_EQ(n / 2 / 3, n / 6);
  EXPECT_EQ(n % 12 % 4, n % 4);
  EXPECT_EQ(n / 4 * 4 + n % 4, n);
}

TEST(Sym, ProvesOrders) {
  EXPECT_TRUE(always_below(k, n));
  EXPECT_TRUE(always_below(i * n + k, n * 5));
  EXPECT_TRUE(always_at_most(n / 2, n));
  EXPECT_TRUE(always_at_most(min(n, 4), n));
  EXPECT_FALSE(always_below(n / 2, n));
  EXPECT_FALSE(always_at_most(1, n));
  EXPECT_EQ(max(i, 4), 4);
}

TEST(Sym, BoundsTheRowsThatATileReads) {
  const Interval rows = interval_of(i * 2 - j + 1, [](const Atom& leaf) {
    return std::optional(leaf.number == 0 ? Interval{n, n + 3} : Interval{0, 2});
  });
  EXPECT_EQ(rows.first, n * 2 - 1);
  EXPECT_EQ(rows.last, n * 2 + 7);
}

TEST(Sym, HasAStrideOnlyWhereItIsLinear) {
  EXPECT_EQ(stride_along(i * n * 3 + j / 2, i), n * 3);
  EXPECT_EQ(stride_along(i * n * 3 + j / 2, j), std::nullopt);
  EXPECT_EQ(stride_along(i * i, i), std::nullopt);
}

TEST(Sym, EvaluatesAndEstimates) {
  EXPECT_EQ(evaluate((i - j) / 2 + max(i, j) * 10 + j % 3, Extents{2, 7}), 68);
  EXPECT_EQ(estimate(n + i), 68);
}

TEST(Sym, Prints) {
  EXPECT_EQ(to_string(3 - i), "3 - i0");
  EXPECT_EQ(to_string((n + 1) / 2 * 4 + j % 3), "(n + 1) / 2 * 4 + i1 % 3");
  EXPECT_EQ(to_string(Shape{n, 3}), "[n, 3]");
}

TEST(Sym, ReportsOverflow) {
  EXPECT_THROW(n * INT64_MAX * 2, Error);
  EXPECT_THROW(Sym(INT64_MAX) + 1, Error);
  EXPECT_THROW(-Sym(INT64_MIN), Error);
}

// Exporters write the ends of int64 for "to the end" in a slice.
TEST(Sym, ClampsTheEndsOfInt64) {
  EXPECT_EQ(min(n, INT64_MAX), n);
  EXPECT_EQ(max(n + INT64_MIN, 0), 0);
  EXPECT_EQ(max(n - INT64_MAX, -1), -1);
}

TEST(Arithmetic, RoundsNegativeNumbersRight) {
  EXPECT_EQ(floor_div(-1, 4), -1);
  EXPECT_EQ(floor_mod(-1, 4), 3);
  EXPECT_EQ(ceil_div(-5, 4), -1);
  EXPECT_EQ(round_up(9, 8), 16);
}

TEST(Array, RefusesImpossibleShapes) {
  EXPECT_EQ(element_count(Extents{}), 1);
  EXPECT_EQ(element_count(Extents{3, 0, 4}), 0);
  EXPECT_THAT([] { element_count(Extents{2, -1}); }, ThrowsMessage<Error>(HasSubstr("[2, -1]")));
  EXPECT_THROW(element_count(Extents{0, 1 << 30, 1 << 30}), Error);
  EXPECT_THROW(element_count(Extents(kMaxRank + 1, 1)), Error);
}

TEST(Array, ComparesBits) {
  EXPECT_EQ(Array::of<float>({2}, {0, 0}), Array(DType::F32, {2}));
  EXPECT_NE(Array::of<float>({2}, {0, -0.0F}), Array(DType::F32, {2}));
  EXPECT_NE(Array(DType::I32, {2}), Array(DType::F32, {2}));
  EXPECT_EQ(Array(DType::F32, {2}).reshaped({1, 2}), Array(DType::F32, {1, 2}));
}

TEST(DType, AgreesWithCppAndDlpack) {
  for (int code = 0; code <= static_cast<int>(DType::F64); ++code) {
    const auto type = static_cast<DType>(code);
    EXPECT_EQ(from_dlpack(to_dlpack(type)), type);
    dispatch(type, [&]<class T>(T) {
      EXPECT_EQ(dtype_of<T>(), type);
      EXPECT_EQ(size_of(type), sizeof(T));
    });
  }
  EXPECT_EQ(from_dlpack({kDLFloat, 32, 4}), std::nullopt);
}

TEST(ScopedMap, SeesOutwardsAndChangesOnlyItself) {
  ScopedMap<int, char> outer;
  outer.set(1, 'a');
  ScopedMap<int, char> inner = outer.nested();
  EXPECT_FALSE(inner.insert(1, 'b'));
  EXPECT_TRUE(inner.insert(2, 'c'));
  EXPECT_EQ(inner.nested().at(1), 'a');
  inner.set(1, 'd');
  EXPECT_EQ(inner.at(1), 'd');
  EXPECT_EQ(outer.at(1), 'a');
  EXPECT_FALSE(outer.contains(2));
}

TEST(Target, IsFoundByName) {
  EXPECT_EQ(find_target("x86-64-v3").lanes(DType::F32), 8);
  EXPECT_NE(find_target("native").name, "native");
  EXPECT_THAT([] { find_target("z80"); }, ThrowsMessage<Error>(HasSubstr("x86-64-v2")));
}

}  // namespace
}  // namespace ferrule
