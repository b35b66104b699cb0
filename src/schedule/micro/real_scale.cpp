#include "schedule/micro/real_scale.hpp"

#include <algorithm>
#include <cmath>

#include "schedule/micro/tables.hpp"

namespace ferrule::micro {
namespace {

constexpr int64_t kMaxSteps = 256;

/// The factor `significand / 2^(33 + shift)`.
struct Scale {
  int32_t significand = 0;
  int32_t shift = 0;

  /// Taking 1 from a negative product sends its ties away from zero.
  int64_t operator()(int64_t x) const {
    return (((x * significand - (x < 0 ? 1 : 0)) >> 32 >> shift) + 1) >> 1;
  }
};

Expr apply_scale(const Expr& x, const Expr& significand, const Expr& shift) {
  const Expr wide = cast(x, DType::I64);
  const Expr product = wide * cast(significand, DType::I64) + (wide >> wide.like(63));
  return ((cast(product >> wide.like(32), DType::I32) >> shift) + int32(1)) >> int32(1);
}

/// The least int32 that `factor` takes to `step` or above, or one past them all.
int64_t threshold(double factor, int64_t step) {
  const auto reaches = [&](int64_t x) {
    return std::round(static_cast<double>(x) * factor) >= static_cast<double>(step);
  };
  const double guess = (static_cast<double>(step) - 0.5) / factor;
  auto x = static_cast<int64_t>(std::clamp(guess, -0x1p31, 0x1p31));
  while (x > INT32_MIN && reaches(x - 1)) --x;
  while (x <= INT32_MAX && !reaches(x)) ++x;
  return x;
}

bool agrees(Scale scale, double factor, const Clamp& clamp) {
  for (int64_t step = clamp.low + 1; step <= clamp.high; ++step) {
    const int64_t x = threshold(factor, step);
    if ((x <= INT32_MAX && scale(x) < step) || (x > INT32_MIN && scale(x - 1) >= step))
      return false;
  }
  return true;
}

std::optional<Scale> find_scale(double factor, const Clamp& clamp) {
  if (factor == 0) return Scale{};
  if (!(factor > 0 && factor < 0.25)) return std::nullopt;
  const int shift = std::min(-3 - std::ilogb(factor), 31);
  const int64_t nearest = std::llround(std::ldexp(factor, 33 + shift));
  for (const int64_t significand : {nearest, nearest + 1, nearest - 1}) {
    const Scale scale{static_cast<int32_t>(significand), shift};
    if (significand >= 0 && significand <= INT32_MAX && agrees(scale, factor, clamp)) return scale;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Expr> scale_in_integers(Layer& layer, const Clamp& clamp) {
  const std::optional<Expr> real = match_nearest_integer(clamp.value);
  if (!real || real->dtype() != DType::F64 || !real->is(Op::Mul) ||
      !real->argument(0).is(Op::Cast) || clamp.high - clamp.low >= kMaxSteps)
    return std::nullopt;
  const Expr& x = real->argument(0).argument(0);
  if (x.dtype() != DType::I32 || !is_constant(layer, real->argument(1))) return std::nullopt;

  const auto [leaves, factors] = tabulate(layer, real->argument(1));
  const Array significands(DType::I32, factors.shape());
  const Array shifts(DType::I32, factors.shape());
  for (int64_t i = 0; i < factors.size(); ++i) {
    const std::optional<Scale> scale = find_scale(factors.elements<double>()[i], clamp);
    if (!scale) return std::nullopt;
    significands.elements<int32_t>()[i] = scale->significand;
    shifts.elements<int32_t>()[i] = scale->shift;
  }
  const Expr significand = read_table(layer, {leaves, significands});
  const Expr shift = read_table(layer, {leaves, shifts});
  return Clamp{apply_scale(x, significand, shift), clamp.low, clamp.high}.build();
}

}  // namespace ferrule::micro
