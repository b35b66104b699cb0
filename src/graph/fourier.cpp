// A short transform is a product with its matrix. A longer one of a fixed length is cut into two
// sets of short ones, after Cooley and Tukey. A long prime, or a free length, becomes a convolution
// of a length that can be cut, after Bluestein.
#include "graph/fourier.hpp"

#include <numbers>

#include "graph/known_values.hpp"
#include "graph/layers.hpp"
#include "graph/sizes.hpp"

namespace ferrule {
namespace {

/// A longer transform is faster in two steps.
constexpr int64_t kMaxDirectLength = 64;
/// A longer prime would have too large a matrix.
constexpr int64_t kMaxPrimeLength = 127;

const Sym& length_of(Value x) { return x.extent(x.rank() - 2); }
Shape with_last(Value x, size_t dropped, const Shape& last) {
  return joined(Shape(x.shape().begin(), x.shape().end() - static_cast<ptrdiff_t>(dropped)), last);
}

/// cos(2π (steps / period + quarters / 4)). The angle is reduced in integers, so that it is as
/// accurate for any number of steps, and zeros are exact.
Expr cosine(const Expr& steps, const Sym& period, const Sym& quarters, DType dtype) {
  const Expr quarter = Expr::index(period);
  const Expr turn = Expr::index(period * 4);
  const Expr rest = apply(Op::Rem, {steps, quarter}) * steps.like(4);
  const Expr phase = apply(Op::Rem, {rest + Expr::index((quarters + 8) * period), turn});
  const Expr from_zero = apply(Op::Abs, {phase - quarter - quarter}) - quarter;
  const Expr fraction = cast(from_zero, DType::F64) / cast(quarter, DType::F64);
  return cast(apply(Op::Sin, {fraction * fraction.like(std::numbers::pi / 2)}), dtype);
}

/// A constant if it can be, since a generator would be computed again for each signal.
Value table(Graph& graph, const Shape& shape, const Expr& element) {
  const Value generated = generate(graph, shape, element);
  const std::optional<Array> known = KnownValues(graph).constant(generated);
  return known ? constant(graph, *known) : generated;
}

/// exp(±2πi steps / period), where `steps` uses the indices of `shape`. The parts are a last axis.
Value roots(Value model, Shape shape, const Expr& steps, const Sym& period, Direction direction) {
  const Sym part = Sym::axis(static_cast<int>(shape.size()), 2);
  shape.emplace_back(2);
  return table(model.graph(), shape,
               cosine(steps, period, part * -static_cast<int>(direction), model.dtype()));
}

Value complex_product(Value a, Value b) {
  const int last = a.rank() - 1;
  if (a.extent(last) == 1) return a * b;
  const Value turned = -conjugate(slice(a, last, 1, 2, -1));
  return a * slice(b, b.rank() - 1, 0, 1) + turned * slice(b, b.rank() - 1, 1, 1);
}

Value directly(Value x, Direction direction, const Sym& count) {
  const Sym& length = length_of(x);
  const Sym& parts = x.shape().back();
  const Shape shape{length, parts, count, 2};
  const Indices i = axes_of(shape);
  const Value matrix = table(x.graph(), shape,
                             cosine(Expr::index(i[0]) * Expr::index(i[2]), length,
                                    (i[1] - i[3]) * static_cast<int>(direction), x.dtype()));
  const Value sums = matmul(reshape(x, with_last(x, 2, {length * parts})),
                            reshape(matrix, {length * parts, count * 2}));
  return reshape(sums, with_last(x, 2, {count, 2}));
}

/// Swaps the two axes before the parts.
Value swapped(Value x) {
  std::vector<int> order = identity_order(x.rank());
  std::swap(order.end()[-2], order.end()[-3]);
  return transpose(x, order);
}

/// With the signal as a matrix: transforms its columns with `transform`, and then its rows.
Value in_two_steps(Value x, const Sym& rows, const Sym& columns, Direction direction,
                   const Sym& count, decltype(fourier_transform)* transform) {
  const Value matrix = reshape(x, with_last(x, 2, {rows, columns, x.shape().back()}));
  const Shape shape{columns, rows};
  const Indices i = axes_of(shape);
  const Value twiddles =
      roots(x, shape, Expr::index(i[0]) * Expr::index(i[1]), rows * columns, direction);
  const Value halfway = complex_product(transform(swapped(matrix), direction, rows), twiddles);
  const Sym needed = rows.is_constant() ? ceil_div(count, rows) : columns;
  const Value bins = swapped(transform(swapped(halfway), direction, needed));
  return slice(reshape(bins, with_last(x, 2, {needed * rows, 2})), x.rank() - 2, 0, count);
}

/// The side of a square that has at least `area` elements. A fixed one has small factors.
Sym side_of_square(Graph& graph, const Sym& area) {
  if (area.is_constant()) {
    int64_t side = 1;
    while (side * side < area.value()) side *= 2;
    return side;
  }
  const Value root = sqrt(size_scalar(graph, area, DType::F64));
  return read_sizes(cast(root, DType::I64), "side", "").front() + 1;
}

/// As jk is (j² + k² - (k - j)²) / 2, the transform is a convolution between two products with a
/// chirp. That takes three longer transforms, so it is done in float64.
Value by_convolution(Value narrow, Direction direction, const Sym& count) {
  const Value x = cast(narrow, DType::F64);
  const int axis = x.rank() - 2;
  const Sym length = length_of(x);
  const Sym side = side_of_square(x.graph(), length * 2);
  const Sym size = side * side;
  const auto transform = [&](Value y, Direction way, const Sym& bins) {
    return in_two_steps(y, side, side, way, bins,
                        side.is_constant() ? fourier_transform : directly);
  };
  const auto chirp = [&](const Sym& extent, const Sym& time) {
    return roots(x, {extent}, Expr::index(time) * Expr::index(time), length * 2, direction);
  };

  const Shape none(x.rank());
  const Value signal = pad(complex_product(x, chirp(length, Sym::axis(0, length))), none,
                           with_extent(none, axis, size - length), Scalar::real(x.dtype(), 0));
  const Sym lag = Sym::axis(0, size);
  const Value filter = conjugate(chirp(size, min(lag, size - lag)));
  const Value spectrum = complex_product(transform(signal, Direction::Forward, size),
                                         transform(filter, Direction::Forward, size));
  const Value sums = transform(spectrum, Direction::Inverse, count) / size_like(x, size);
  return cast(complex_product(sums, chirp(count, Sym::axis(0, count))), narrow.dtype());
}

}  // namespace

Value conjugate(Value x) {
  return x * generate(x.graph(), {2}, cast(Expr::index(1 - Sym::axis(0, 2) * 2), x.dtype()));
}

Value fourier_transform(Value x, Direction direction, const Sym& count) {
  if (!length_of(x).is_constant()) return by_convolution(x, direction, count);
  const int64_t length = length_of(x).value();
  int64_t rows = 1;
  for (int64_t factor = 2; length > kMaxDirectLength && factor * factor <= length; ++factor) {
    if (length % factor == 0) rows = factor;
  }
  if (rows > 1) return in_two_steps(x, rows, length / rows, direction, count, fourier_transform);
  return length <= kMaxPrimeLength ? directly(x, direction, count)
                                   : by_convolution(x, direction, count);
}

}  // namespace ferrule
