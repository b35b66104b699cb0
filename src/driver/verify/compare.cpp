#include "driver/verify/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/scalar.hpp"
#include "support/shape.hpp"

namespace ferrule {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Masks fill a tensor with the lowest float, which says nothing of the size of the rest.
double mean_magnitude(const Array& array) {
  constexpr double kMasked = 1e30;
  double sum = 0;
  for (int64_t i = 0; i < array.size(); ++i) {
    const double magnitude = std::abs(element(array, i).as_real());
    if (magnitude < kMasked) sum += magnitude;
  }
  return sum / static_cast<double>(std::max<int64_t>(array.size(), 1));
}

/// For integers, in steps.
double error_of(Scalar actual, Scalar expected, double typical) {
  const double a = actual.as_real();
  const double b = expected.as_real();
  if (!is_float(actual.dtype())) return actual == expected ? 0 : std::max(std::abs(a - b), 1.);
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  if (!std::isfinite(a) || !std::isfinite(b)) return kInfinity;
  // Kernels may flush what is below the normal floats.
  return std::abs(a - b) / (std::abs(b) + typical + 1e6 * std::numeric_limits<float>::min());
}

std::string describe(const Array& array) {
  return fmt::format("{} of shape [{}]", array.dtype(), fmt::join(array.shape(), ", "));
}

void compare(const Array& actual, const Array& expected, bool is_rounded, double tolerance,
             Comparison& result) {
  const DType dtype = expected.dtype();
  if (actual.dtype() != dtype || actual.shape() != expected.shape()) {
    result.difference =
        fmt::format("it is {}, but should be {}", describe(actual), describe(expected));
    return;
  }
  const bool has_steps = is_rounded && is_integer(dtype) && size_of(dtype) <= 2;
  const double allowed = is_float(dtype) ? tolerance : has_steps ? 1 : 0;
  const double typical = is_float(dtype) ? mean_magnitude(expected) : 0;
  int64_t unequal = 0;
  int64_t wrong = 0;
  int64_t worst = 0;
  double largest = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double error = error_of(element(actual, i), element(expected, i), typical);
    unequal += error > 0 ? 1 : 0;
    wrong += error > allowed ? 1 : 0;
    if (error > largest) std::tie(largest, worst) = std::pair(error, i);
  }
  if (is_float(dtype)) result.largest_error = std::max(result.largest_error, largest);
  if (wrong <= (is_rounded && !has_steps ? expected.size() / 100 : 0)) {
    result.roundings += is_float(dtype) ? 0 : unequal;
    return;
  }
  result.difference =
      fmt::format("{} of {} elements differ; the worst, at {}, is {} but should be {}", wrong,
                  expected.size(), to_string(unflatten(worst, shape_of(expected.shape()))),
                  to_string(element(actual, worst)), to_string(element(expected, worst)));
}

}  // namespace

Comparison compare(const Tensors& actual, const Tensors& expected, bool is_rounded,
                   double tolerance) {
  if (actual.size() != expected.size())
    return {fmt::format("it has {} tensors, but should have {}", actual.size(), expected.size())};
  Comparison result;
  for (size_t i = 0; i < actual.size() && result.difference.empty(); ++i)
    compare(actual[i], expected[i], is_rounded, tolerance, result);
  return result;
}

}  // namespace ferrule
