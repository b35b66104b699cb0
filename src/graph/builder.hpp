// Tensor operations, spelt in primitives. Importers and passes make their nodes with these.
//
// Operands that don't fit together throw Error, with a message that an importer can put after the
// name of the user's node. Where free sizes leave it open, the model checks when it runs. Axes are
// never negative here.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

// Checks that several operations make.

void check_axis(Value x, int axis);
void check_operator(Op op, DType dtype);

// Tensors from nothing.

Value constant(Graph& graph, Array value);
/// A tensor whose element is `body`, which may use the indices `axes_of(shape)`.
Value generate(Graph& graph, Shape shape, const Expr& body);
Value zeros(Graph& graph, DType dtype, Shape shape);
/// A scalar with the type of `model`.
Value scalar_like(Value model, double value);
/// A scalar with the value of a size.
Value size_scalar(Graph& graph, const Sym& size, DType dtype = DType::I64);
/// The int64 indices along `axis`.
Value iota(Graph& graph, Shape shape, int axis);
/// An int64 vector of symbolic values, such as a shape.
Value sizes(Graph& graph, const std::vector<Sym>& values);

// Views.

/// The element at `axes_of(shape)` is that of `x` at `indices`, which are known to be in range.
Value view(Value x, Shape shape, Indices indices);
/// The same, with `fill` wherever the access reads nothing.
Value view(Value x, Shape shape, Access access, Scalar fill);
Value reshape(Value x, Shape shape);
/// All the elements, as a vector.
Value flattened(Value x);
/// `x` with a new axis of extent 1 at `axis`.
Value with_axis(Value x, int axis);
/// Axis k of the result is axis `order[k]` of `x`.
Value transpose(Value x, const std::vector<int>& order);
/// NumPy's rules.
Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b);
Value broadcast_to(Value x, Shape shape);
/// Lines a vector up with `axis` of a tensor of rank `rank`, ready to be broadcast against it.
Value along_axis(Value vector, int axis, int rank);
/// `count` elements along `axis`, from `begin`, `step` apart. They are known to be in range.
Value slice(Value x, int axis, const Sym& begin, const Sym& count, int64_t step = 1);
/// The part of `x` at `index` along `axis`, without that axis. The index is known to be in range.
Value row(Value x, int axis, const Sym& index);
/// Reverses the order of the elements along `axis`.
Value flip(Value x, int axis);
/// A negative amount crops.
Value pad(Value x, const Shape& before, const Shape& after, Scalar fill);
/// Gives `x` a shape of the same rank, by cutting each axis at its end or adding zeros there.
Value cut_or_pad(Value x, const Shape& shape);

// Elementwise operations. They broadcast, and their operands have one type.

/// One map, whose element is `body` of the operands' elements.
Value map(const std::vector<Value>& operands,
          const std::function<Expr(std::span<const Expr>)>& body);
/// The vector is taken by value so that argument-dependent lookup does not prefer std::apply.
Value apply(Op op, std::vector<Value> operands);
Value cast(Value x, DType dtype);

/// Either side of a binary operation: a tensor, or a number that takes the other side's type.
class Argument {
 public:
  Argument(Value tensor) : tensor_(tensor) {}   // NOLINT(google-explicit-constructor)
  Argument(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  Value beside(const Argument& other) const;

 private:
  std::optional<Value> tensor_;
  double number_ = 0;
};

Value apply(Op op, const Argument& a, const Argument& b);

inline Value operator+(const Argument& a, const Argument& b) { return apply(Op::Add, a, b); }
inline Value operator-(const Argument& a, const Argument& b) { return apply(Op::Sub, a, b); }
inline Value operator*(const Argument& a, const Argument& b) { return apply(Op::Mul, a, b); }
inline Value operator/(const Argument& a, const Argument& b) { return apply(Op::Div, a, b); }
inline Value pow(const Argument& a, const Argument& b) { return apply(Op::Pow, a, b); }
inline Value minimum(const Argument& a, const Argument& b) { return apply(Op::Min, a, b); }
inline Value maximum(const Argument& a, const Argument& b) { return apply(Op::Max, a, b); }
inline Value equal(const Argument& a, const Argument& b) { return apply(Op::Equal, a, b); }
inline Value less(const Argument& a, const Argument& b) { return apply(Op::Less, a, b); }
inline Value less_equal(const Argument& a, const Argument& b) { return apply(Op::LessEqual, a, b); }
inline Value clamp(Value x, const Argument& low, const Argument& high) {
  return minimum(maximum(x, low), high);
}
inline Value where(Value condition, const Argument& a, const Argument& b) {
  return apply(Op::Select, {condition, a.beside(b), b.beside(a)});
}
inline Value operator-(Value x) { return apply(Op::Neg, {x}); }
inline Value abs(Value x) { return apply(Op::Abs, {x}); }
inline Value sqrt(Value x) { return apply(Op::Sqrt, {x}); }
inline Value exp(Value x) { return apply(Op::Exp, {x}); }
inline Value log(Value x) { return apply(Op::Log, {x}); }
inline Value tanh(Value x) { return apply(Op::Tanh, {x}); }
inline Value erf(Value x) { return apply(Op::Erf, {x}); }
inline Value logistic(Value x) { return apply(Op::Logistic, {x}); }

// Joining and picking.

Value concat(const std::vector<Value>& parts, int axis);
/// The primitive itself. The tensors in `picks` are broadcast to `shape`.
Value gather(Value data, const std::vector<Value>& picks, Shape shape, Gather gather);
/// NumPy's take: the axes of `indices` replace `axis`.
Value take(Value data, Value indices, int axis);

// Reductions and contractions.

/// The primitives themselves. The accesses use `axes_of(shape)` and `axes_of(extents,
/// shape.size())`.
Value reduce(Value x, Shape shape, Reduce reduce);
Value contract(Value left, Value right, Shape shape, Contract contract);

/// Reduces `axes` with Add, Mul, Min or Max. With `keep`, they stay, with extent 1.
Value reduce(Op op, Value x, const std::vector<int>& axes, bool keep);
/// NumPy's matmul.
Value matmul(Value a, Value b);

/// How a window moves along one spatial axis. Output y reads, for each tap k, the input at
/// `y * stride + k * dilation - padding`, and skips the taps that fall outside.
struct WindowAxis {
  Sym outputs;
  Sym taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Sym padding = 0;
};

/// Pools the last `window.size()` axes.
Value pool(Op op, Value x, const std::vector<WindowAxis>& window);
/// `x` is [batch, channels, spatial...] and `weights` is [filters, channels / groups, taps...].
Value convolve(Value x, Value weights, const std::vector<WindowAxis>& window, int64_t groups = 1);

}  // namespace ferrule
