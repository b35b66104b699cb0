#include "import/composite/tensor.hpp"

#include <array>

#include "support/arithmetic.hpp"

namespace ferrule::composite {
namespace {

constexpr int64_t kFractalSide = 16;

Scalar converted(Scalar value, DType type) { return apply(Op::Cast, type, std::array{value}); }

Value part_of(Value pairs, int64_t part) {
  const Shape shape(pairs.shape().begin(), pairs.shape().end() - 1);
  return view(pairs, shape, joined(axes_of(shape), {Sym(part)}));
}

}  // namespace

Value Parts::imaginary_or_zero() const {
  if (imaginary) return *imaginary;
  return zeros(real.graph(), real.dtype(), real.shape());
}

Parts Parts::each(const std::function<Value(Value)>& function) const {
  return {function(real), imaginary ? std::optional(function(*imaginary)) : std::nullopt};
}

DType common_type(DType a, DType b) {
  if (is_float(a) || is_float(b))
    return a == DType::F64 || b == DType::F64 ? DType::F64 : DType::F32;
  if (a == DType::Bool || b == DType::Bool) return a == DType::Bool ? b : a;
  if (is_signed(a) != is_signed(b)) return DType::I64;
  return size_of(a) >= size_of(b) ? a : b;
}

Value convert(Value x, DType type) {
  if (!is_float(x.dtype()) || !is_integer(type) || type == DType::I32 || size_of(type) == 8)
    return cast(x, type);
  return cast(cast(x, size_of(type) < 4 ? DType::I32 : DType::I64), type);
}

Value fit(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return product(x.shape()) == product(shape) ? reshape(x, shape) : broadcast_to(x, shape);
}

Tensor declare(const Parts& parts, const Declaration& declaration) {
  const auto [dtype, is_complex] = declaration.type;
  if (parts.imaginary && !is_complex)
    fail("'{}' is declared as {}, but its value is complex", declaration.name, dtype);
  const Parts whole = is_complex ? Parts(parts.real, parts.imaginary_or_zero()) : parts;
  const auto settle = [&](Value x) {
    const bool is_held = x.dtype() == declaration.type.dtype || x.dtype() == DType::Bool ||
                         (declaration.type.is_complex && x.dtype() == DType::F64);
    if (!is_held) x = convert(x, widened(declaration.type.dtype));
    try {
      return fit(x, shape_of(declaration.shape));
    } catch (const Error&) {
      fail("'{}' is declared with the shape {}, but its value has the shape {}", declaration.name,
           to_string(shape_of(declaration.shape)), to_string(x.shape()));
    }
  };
  return {whole.each(settle), dtype};
}

Tensor literal(Graph& graph, const Declaration& declaration) {
  const auto& [shape, values] = *declaration.literal;
  const DType dtype = declaration.type.dtype;
  const auto held = [&](Scalar value) {
    return converted(converted(value, dtype), widened(dtype));
  };
  if (values.size() == 1)
    return declare(generate(graph, shape_of(declaration.shape), held(values[0])), declaration);

  const Array array(widened(dtype), shape);
  for (int64_t i = 0; i < array.size(); ++i) set_element(array, i, held(values[i]));
  // A tuple, such as a list of axes, may be declared as a scalar.
  if (element_count(declaration.shape) == 1) return {constant(graph, array), dtype};
  return declare(constant(graph, array), declaration);
}

Tensor add_argument(Graph& graph, const Declaration& declaration) {
  const auto [dtype, is_complex] = declaration.type;
  const Shape shape = shape_of(declaration.shape);
  if (!is_complex) return {graph.add_input(declaration.name, {dtype, shape}), dtype};
  const Value pairs = graph.add_input(declaration.name, {dtype, joined(shape, {Sym(2)})});
  return {{part_of(pairs, 0), part_of(pairs, 1)}, dtype};
}

Value stored(const Tensor& tensor, const Declaration& declaration) {
  const Parts parts = declare(tensor.parts, declaration).parts.each([&](Value x) {
    return cast(x, declaration.type.dtype);
  });
  if (!parts.imaginary) return parts.real;
  const Shape column = joined(parts.real.shape(), {Sym(1)});
  // Unlike a concatenation, this is a map, which writes whole vectors.
  const Value part = iota(parts.real.graph(), {2}, 0);
  return where(less(0, part), reshape(*parts.imaginary, column), reshape(parts.real, column));
}

Value to_fractal(Value x, bool keep_ones) {
  if (x.rank() < 2) x = reshape(x, {1, product(x.shape())});
  const int rows = x.rank() - 2;
  const int64_t m = x.extent(rows).value();
  const int64_t n = x.extent(rows + 1).value();
  const int64_t tile_m = keep_ones && m == 1 ? 1 : kFractalSide;
  const int64_t tile_n = keep_ones && n == 1 ? 1 : kFractalSide;

  const Shape batch(x.shape().begin(), x.shape().begin() + rows);
  const Shape tiles = shape_of({ceil_div(n, tile_n), ceil_div(m, tile_m), tile_m, tile_n});
  const Indices at = axes_of(tiles, rows);
  const Indices source = joined(axes_of(batch), {at[1] * tile_m + at[2], at[0] * tile_n + at[3]});
  return view(x, joined(batch, tiles), Access::bounded(source, x.shape()),
              Scalar::integer(x.dtype(), 0));
}

Value from_fractal(Value x) {
  if (x.rank() < 4)
    fail("a tensor of shape {} cannot be in the format {}", to_string(x.shape()), kFractal);
  const int first = x.rank() - 4;
  const Shape batch(x.shape().begin(), x.shape().begin() + first);
  const Value rows =
      transpose(x, joined(identity_order(first), {first + 1, first + 2, first, first + 3}));
  return reshape(rows, joined(batch, {x.extent(first + 1) * x.extent(first + 2),
                                      x.extent(first) * x.extent(first + 3)}));
}

}  // namespace ferrule::composite
