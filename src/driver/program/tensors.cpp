// A program's tensor operations, each of which adds nodes to the open segment.
#include <algorithm>

#include "driver/program/state.hpp"
#include "graph/layers.hpp"
#include "graph/sizes.hpp"

namespace ferrule::program {
namespace {

using Tensor = ferrule::Value;

State& state_of(Value value) {
  if (value.state == nullptr) fail("a value does not belong to any program");
  return *value.state;
}

Value unary(Value x, const std::function<Tensor(Tensor)>& operation) {
  State& state = state_of(x);
  return state.leave(operation(state.enter(x)));
}

Value binary(const Operand& a, const Operand& b,
             const std::function<Tensor(const Argument&, const Argument&)>& operation) {
  const Value* tensor = std::get_if<Value>(a.value.index() == 0 ? &a.value : &b.value);
  if (tensor == nullptr) fail("one side of an operation must be a tensor");
  State& state = state_of(*tensor);
  const auto enter = [&](const Operand& operand) {
    const auto* value = std::get_if<Value>(&operand.value);
    return value != nullptr ? Argument(state.enter(*value)) : std::get<double>(operand.value);
  };
  const Argument left = enter(a);
  return state.leave(operation(left, enter(b)));
}

Value binary(Op op, const Operand& a, const Operand& b) {
  return binary(a, b, [op](const Argument& x, const Argument& y) { return apply(op, x, y); });
}

Value unary(Op op, Value x) {
  return unary(x, [op](Tensor tensor) { return apply(op, {tensor}); });
}

const Sym& extent_along(Tensor x, int axis) {
  check_axis(x, axis);
  return x.extent(axis);
}

}  // namespace

Value operator+(const Operand& a, const Operand& b) { return binary(Op::Add, a, b); }
Value operator-(const Operand& a, const Operand& b) { return binary(Op::Sub, a, b); }
Value operator*(const Operand& a, const Operand& b) { return binary(Op::Mul, a, b); }
Value operator/(const Operand& a, const Operand& b) { return binary(Op::Div, a, b); }
Value minimum(const Operand& a, const Operand& b) { return binary(Op::Min, a, b); }
Value maximum(const Operand& a, const Operand& b) { return binary(Op::Max, a, b); }
Value equal(const Operand& a, const Operand& b) { return binary(Op::Equal, a, b); }
Value less(const Operand& a, const Operand& b) { return binary(Op::Less, a, b); }
Value exp(Value x) { return unary(Op::Exp, x); }
Value log(Value x) { return unary(Op::Log, x); }
Value sqrt(Value x) { return unary(Op::Sqrt, x); }
Value tanh(Value x) { return unary(Op::Tanh, x); }

Value where(Value condition, const Operand& a, const Operand& b) {
  const Tensor mask = state_of(condition).enter(condition);
  return binary(a, b, [&](const Argument& x, const Argument& y) {
    if (&x.beside(y).graph() != &mask.graph()) fail("a value does not belong to this program");
    return where(mask, x, y);
  });
}

Value cast(Value x, const std::string& dtype) {
  return unary(x, [&](Tensor tensor) { return cast(tensor, dtype_named(dtype)); });
}

Value matmul(Value a, Value b) {
  return unary(a, [&](Tensor left) { return matmul(left, a.state->enter(b)); });
}

Value sum(Value x, const std::vector<int>& axes) {
  return unary(x, [&](Tensor tensor) { return reduce(Op::Add, tensor, axes, false); });
}

Value softmax(Value x, int axis) {
  return unary(x, [&](Tensor tensor) { return softmax(tensor, {axis}); });
}

Value argmax(Value x, int axis) {
  return unary(x, [&](Tensor tensor) {
    require(tensor.graph(), {extent_along(tensor, axis) - 1}, "an empty axis has no maximum");
    return index_of_extreme(Op::Max, tensor, axis, false, Tie::First);
  });
}

Value reshape(Value x, const std::vector<int64_t>& shape) {
  return unary(x, [&](Tensor tensor) {
    Extents known = shape;
    Shape result = shape_of(shape);
    if (const auto gap = std::ranges::find(known, -1); gap != known.end()) {
      *gap = 1;
      const int64_t others = element_count(known);
      if (others == 0) fail("the shape {} does not determine its -1", to_string(result));
      result[gap - known.begin()] = product(tensor.shape()) / others;
    }
    return reshape(tensor, result);
  });
}

Value transpose(Value x, const std::vector<int>& order) {
  return unary(x, [&](Tensor tensor) { return transpose(tensor, order); });
}

Value concatenate(const Values& parts, int axis) {
  if (parts.empty()) fail("there is nothing to join");
  State& state = state_of(parts.front());
  std::vector<Tensor> tensors;
  tensors.reserve(parts.size());
  for (const Value part : parts) tensors.push_back(state.enter(part));
  return state.leave(concat(tensors, axis));
}

Value slice(Value x, int axis, int64_t begin, int64_t end) {
  return unary(x, [&](Tensor tensor) {
    require(tensor.graph(), {begin, Sym(end) - begin, extent_along(tensor, axis) - end},
            fmt::format("the slice from {} to {} is outside axis {} of a tensor of shape {}", begin,
                        end, axis, to_string(tensor.shape())));
    return slice(tensor, axis, begin, end - begin);
  });
}

Value take(Value x, Value indices, int axis) {
  return unary(x, [&](Tensor tensor) { return take(tensor, x.state->enter(indices), axis); });
}

Value arange(Value stop) {
  return unary(stop, [](Tensor tensor) {
    if (!is_integer(tensor.dtype()) || tensor.rank() != 0)
      fail("the end of a range must be an integer scalar");
    const Shape shape = read_sizes(maximum(tensor, 0), "count", "the range is too long");
    return cast(iota(tensor.graph(), shape, 0), tensor.dtype());
  });
}

Value extent_of(Value x, int axis) {
  return unary(x, [&](Tensor tensor) {
    return generate(tensor.graph(), {}, Expr::index(extent_along(tensor, axis)));
  });
}

}  // namespace ferrule::program
