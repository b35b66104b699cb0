// The front ends of audio models: Fourier transforms, and the parts of complex numbers. A complex
// tensor holds each number's bits in a uint64, so every operator that only moves elements takes it.
#include <complex>
#include <numbers>

#include "import/tflite/operators.hpp"

namespace ferrule::tflite {
namespace {

/// The transform is a matrix product, so its weights grow with the square of this.
constexpr int64_t kMaxLength = 2048;

struct Complex {
  Value real;
  Value imaginary;
};

Value joined_parts(const Complex& z) {
  return map({z.real, z.imaginary}, [](std::span<const Expr> at) {
    const auto bits = [](const Expr& part) { return cast(bitcast(part, DType::U32), DType::U64); };
    return apply(Op::Or, {bits(at[0]), bits(at[1]) << Expr(Scalar::integer(DType::U64, 32))});
  });
}

Complex complex_input(const Node& node) {
  const auto part = [&](int first_bit) {
    return map({node.input(0, {DType::U64})}, [&](std::span<const Expr> at) {
      return bitcast(cast(at[0] >> at[0].like(first_bit), DType::U32), DType::F32);
    });
  };
  return {part(0), part(32)};
}

/// The first rows and columns of the matrix of the transform of `length` points.
Complex transform_matrix(Graph& graph, int64_t length, int64_t rows, int64_t columns) {
  const Array real(DType::F32, {rows, columns});
  const Array imaginary(DType::F32, {rows, columns});
  for (int64_t i = 0; i < real.size(); ++i) {
    const double turns =
        static_cast<double>(i / columns * (i % columns) % length) / static_cast<double>(length);
    const std::complex<double> root = std::polar(1., -2 * std::numbers::pi * turns);
    real.elements<float>()[i] = static_cast<float>(root.real());
    imaginary.elements<float>()[i] = static_cast<float>(root.imag());
  }
  return {constant(graph, real), constant(graph, imaginary)};
}

/// The last two axes are cropped to the transform's lengths, or padded with zeros.
Value real_fft_2d(const Node& node) {
  Value x = node.float_input(0);
  const Extents lengths = node.integers(1, "lengths");
  if (x.rank() < 2 || lengths.size() != 2) fail("it needs two axes and two lengths");
  Extents used;
  for (const int i : {0, 1}) {
    const int axis = x.rank() - 2 + i;
    if (lengths[i] < 1 || lengths[i] > kMaxLength)
      fail("it has the length {}, but that must be from 1 to {}", lengths[i], kMaxLength);
    if (!x.extent(axis).is_constant()) fail("the axes that it transforms must be fixed");
    used.push_back(std::min(lengths[i], x.extent(axis).value()));
    x = slice(x, axis, 0, used.back());
  }
  const Complex right = transform_matrix(node.graph(), lengths[1], used[1], lengths[1] / 2 + 1);
  const Complex rows{matmul(x, right.real), matmul(x, right.imaginary)};
  if (lengths[0] == 1 && used[0] == 1) return joined_parts(rows);
  const Complex left = transform_matrix(node.graph(), lengths[0], lengths[0], used[0]);
  return joined_parts({matmul(left.real, rows.real) - matmul(left.imaginary, rows.imaginary),
                       matmul(left.real, rows.imaginary) + matmul(left.imaginary, rows.real)});
}

/// In float64, where the squares cannot overflow.
Value modulus(const Node& node) {
  const Complex z = complex_input(node);
  const Value a = cast(z.real, DType::F64);
  const Value b = cast(z.imaginary, DType::F64);
  return cast(sqrt(a * a + b * b), DType::F32);
}

}  // namespace

Family spectrum_operators() {
  return {
      {"COMPLEX_ABS", modulus},
      {"IMAG", [](const Node& node) { return complex_input(node).imaginary; }},
      {"REAL", [](const Node& node) { return complex_input(node).real; }},
      {"RFFT2D", real_fft_2d},
  };
}

}  // namespace ferrule::tflite
