// The error of compiled elementary functions against the C library in long double, with and
// without FMA, on AArch64 and through OpenCL. The bounds are those in loops/elementary.hpp.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

#include "tests/harness/case_builder.hpp"

namespace ferrule::harness {
namespace {

using Exact = long double;

template <class T>
class Accuracy : public testing::Test {
 protected:
  using Limits = std::numeric_limits<T>;
  /// Just past where exp underflows.
  static constexpr double kRange = sizeof(T) == 4 ? 105 : 750;

  static std::vector<T> specials() {
    std::vector<T> values{Limits::quiet_NaN()};
    for (const T value : std::initializer_list<T>{
             0, Limits::denorm_min(), Limits::min(), 0.5, 1 - Limits::epsilon() / 2, 1,
             1 + Limits::epsilon(), 2, 2.5, 3, 2 / Limits::epsilon() - 1, 2 / Limits::epsilon(),
             Limits::max(), Limits::infinity()}) {
      values.insert(values.end(), {value, -value});
    }
    return values;
  }

  std::vector<T> arguments() {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    std::vector<T> values = specials();
    for (int i = 0; i < (runs_everything() ? 500'000 : 8000); ++i) {
      const T tiny = std::ldexp(random.real(-1, 1), -(i % Limits::digits));
      values.insert(values.end(), {std::bit_cast<T>(static_cast<Bits>(random.bits())),
                                   static_cast<T>(random.real(-kRange, kRange)),
                                   static_cast<T>(random.real(-20, 20)),
                                   static_cast<T>(random.real(-4, 4)), tiny, 1 + tiny});
    }
    return values;
  }

  /// In units of the last place. A wrong sign, infinity or NaN is infinitely wrong.
  static double error_of(T actual, Exact exact) {
    if (std::isnan(exact) || std::isnan(actual))
      return std::isnan(exact) && std::isnan(actual) ? 0 : INFINITY;
    if (std::signbit(exact) != std::signbit(actual)) return INFINITY;
    const T rounded = static_cast<T>(exact);
    if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : INFINITY;
    const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
    return std::scalbn(std::fabs(actual - exact), Limits::digits - 1 - exponent);
  }

  /// `body` gives a tensor whose element i must be within `bound` of `exact(xs[i], ys[i])`.
  static void check(const std::vector<T>& xs, const std::vector<T>& ys, double bound,
                    const std::function<Value(Value, Value)>& body,
                    const std::function<Exact(Exact, Exact)>& exact) {
    CaseBuilder builder(0);
    const Value x = builder.input(Array::of({std::ssize(xs)}, xs));
    const Case example = builder.finish({body(x, builder.input(Array::of({std::ssize(ys)}, ys)))});
    std::vector<Exact> wanted;
    for (size_t i = 0; i < xs.size(); ++i) wanted.push_back(exact(xs[i], ys[i]));

    const std::vector<Target> targets = runnable_targets();
    for (const Target& target :
         {targets[0], targets[1], find_target("aarch64"), find_target("opencl")}) {
      const Array result = compile_and_run(example, target).front();
      const std::span<T> actual = result.elements<T>();
      std::pair<double, size_t> worst;
      for (size_t i = 0; i < xs.size(); ++i)
        worst = std::max(worst, {error_of(actual[i], wanted[i]), i});
      const auto [error, i] = worst;
      EXPECT_LE(error, bound) << fmt::format("on {}, ({}, {}) gives {}, not {}", target.name, xs[i],
                                             ys[i], actual[i], static_cast<double>(wanted[i]));
    }
  }

  void check(Op op, double bound, Exact (*exact)(Exact)) {
    const std::vector<T> xs = arguments();
    check(
        xs, xs, bound, [op](Value x, Value) { return apply(op, {x}); },
        [exact](Exact x, Exact) { return exact(x); });
  }

  Random random{1};
};

using Floats = testing::Types<float, double>;
TYPED_TEST_SUITE(Accuracy, Floats, );

TYPED_TEST(Accuracy, Exp) { this->check(Op::Exp, 1.5, expl); }
TYPED_TEST(Accuracy, ExpOfAClampedArgument) {
  const std::vector<TypeParam> xs = this->arguments();
  this->check(
      xs, xs, 1.5, [](Value x, Value) { return exp(clamp(x, -87.25, 87.25)); },
      [](Exact x, Exact) { return expl(std::clamp(x, -87.25L, 87.25L)); });
}
TYPED_TEST(Accuracy, Log) { this->check(Op::Log, 1.5, logl); }
TYPED_TEST(Accuracy, Tanh) { this->check(Op::Tanh, 3, tanhl); }
TYPED_TEST(Accuracy, Erf) { this->check(Op::Erf, 3, erfl); }

TYPED_TEST(Accuracy, Sin) { this->check(Op::Sin, 3, sinl); }
TYPED_TEST(Accuracy, Cos) { this->check(Op::Cos, 3, cosl); }

TYPED_TEST(Accuracy, SinAndCosNearTheirZeros) {
  // Of all the numbers of each type, these are the nearest to a multiple of pi / 2.
  std::vector<TypeParam> xs{static_cast<TypeParam>(
      sizeof(TypeParam) == 4 ? std::ldexp(16367173, 72) : std::ldexp(6381956970095103, 797))};
  xs.push_back(xs.front() * 2);
  for (int64_t turns = 1; turns < 1'000'000'000'000; turns += turns / 64 + 1)
    xs.push_back(static_cast<TypeParam>(turns * M_PI_2l));
  this->check(
      xs, xs, 3, [](Value x, Value) { return apply(Op::Sin, {x}); },
      [](Exact x, Exact) { return sinl(x); });
  this->check(
      xs, xs, 3, [](Value x, Value) { return apply(Op::Cos, {x}); },
      [](Exact x, Exact) { return cosl(x); });
}

TYPED_TEST(Accuracy, Logistic) {
  this->check(Op::Logistic, 4, [](Exact x) -> Exact {
    return sizeof(TypeParam) == 4 && x < -126.5L * M_LN2l ? 0 : 1 / (1 + expl(-x));
  });
}

TYPED_TEST(Accuracy, Pow) {
  std::vector<TypeParam> xs = this->arguments();
  std::vector<TypeParam> ys;
  for (const TypeParam x : xs) {
    // The powers cover the whole range of the type.
    const double y = this->random.real(-this->kRange, this->kRange) / std::log(std::fabs(x));
    ys.push_back(this->random.one_in(2) ? std::round(y) : y);
  }
  for (const TypeParam x : this->specials()) {
    for (const TypeParam y : this->specials()) {
      xs.push_back(x);
      ys.push_back(y);
    }
  }
  this->check(xs, ys, 3, [](Value x, Value y) { return pow(x, y); }, powl);
}

TYPED_TEST(Accuracy, PowWithALiteralExponent) {
  const std::vector<TypeParam> xs = this->arguments();
  for (const double y : {0.5, -0.5, 0.75, -0.75, 0.0, -1.0, 3.0, 4.0, -3.0, 2.5}) {
    this->check(
        xs, std::vector<TypeParam>(xs.size(), y), 3, [y](Value x, Value) { return pow(x, y); },
        powl);
  }
}

}  // namespace
}  // namespace ferrule::harness
