// Constants, views, maps, and joining and picking. Reductions are in builder_reductions.cpp.
#include "graph/builder.hpp"

#include <algorithm>
#include <ranges>

#include "graph/sizes.hpp"

namespace ferrule {

void check_axis(Value x, int axis) {
  if (axis < 0 || axis >= x.rank())
    fail("there is no axis {} in a tensor of shape {}", axis, to_string(x.shape()));
}

void check_operator(Op op, DType dtype) {
  if (!accepts(op, dtype)) fail("{} is not supported on {}", name_of(op), dtype);
}

Value constant(Graph& graph, Array value) {
  TensorType type{value.dtype(), shape_of(value.shape())};
  return graph.add(Constant{std::move(value)}, {}, std::move(type));
}

Value generate(Graph& graph, Shape shape, const Expr& body) {
  return graph.add(Map{body}, {}, {body.dtype(), std::move(shape)});
}

Value zeros(Graph& graph, DType dtype, Shape shape) {
  return generate(graph, std::move(shape), Scalar::integer(dtype, 0));
}

Value scalar_like(Value model, double value) {
  return generate(model.graph(), {}, Scalar::real(model.dtype(), value));
}

Value size_scalar(Graph& graph, const Sym& size, DType dtype) {
  return generate(graph, {}, cast(Expr::index(size), dtype));
}

Value iota(Graph& graph, Shape shape, int axis) {
  const Expr index = Expr::index(Sym::axis(axis, shape.at(axis)));
  return generate(graph, std::move(shape), index);
}

Value sizes(Graph& graph, const std::vector<Sym>& values) {
  if (is_static(values)) return constant(graph, Array::of(extents_of(values)));
  std::vector<Value> parts;
  parts.reserve(values.size());
  for (const Sym& value : values) parts.push_back(generate(graph, {1}, Expr::index(value)));
  return concat(parts, 0);
}

Value view(Value x, Shape shape, Indices indices) {
  return view(x, std::move(shape), Access{std::move(indices), {}}, Scalar::integer(x.dtype(), 0));
}

Value view(Value x, Shape shape, Access access, Scalar fill) {
  FERRULE_ASSERT(access.indices.size() == x.rank() && fill.dtype() == x.dtype());
  if (access.guards.empty()) {
    if (shape == x.shape() && access.indices == axes_of(shape)) return x;
    fill = Scalar::integer(x.dtype(), 0);  // Unused, and the same in all equal views.
    // The run will find a free shape to be empty too, but no index into `x` would be in range.
    if (is_empty(x.shape()) && !is_empty(shape)) return generate(x.graph(), std::move(shape), fill);
  }
  return x.graph().add(View{std::move(access), fill}, {x}, {x.dtype(), std::move(shape)});
}

Value reshape(Value x, Shape shape) {
  if (is_static(shape)) element_count(extents_of(shape));
  if (product(shape) != product(x.shape())) {
    require_equal(x.graph(), {product(shape)}, {product(x.shape())},
                  fmt::format("a tensor of shape {} cannot be reshaped to {}", to_string(x.shape()),
                              to_string(shape)));
  }
  if (shape == x.shape()) return x;
  Indices indices = unflatten(flatten(axes_of(shape), shape), x.shape());
  return view(x, std::move(shape), std::move(indices));
}

Value flattened(Value x) { return reshape(x, {product(x.shape())}); }

Value with_axis(Value x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return reshape(x, std::move(shape));
}

Value transpose(Value x, const std::vector<int>& order) {
  if (!std::ranges::is_permutation(order, identity_order(x.rank()))) {
    fail("{} is not an order of the {} axes of a tensor",
         to_string(Shape(order.begin(), order.end())), x.rank());
  }
  const Shape shape = select_items(x.shape(), order);
  return view(x, shape, select_items(axes_of(shape), inverse_order(order)));
}

Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  // From the last axis, since what a causal mask's columns require settles its rows.
  auto extent = result.rbegin();
  for (const Sym& other : shorter | std::views::reverse) {
    if (*extent == 1) {
      *extent = other;
    } else if (other != 1 && other != *extent) {
      *extent = broadcast_extents(graph, *extent, other,
                                  fmt::format("the shapes {} and {} cannot be broadcast together",
                                              to_string(a), to_string(b)));
    }
    ++extent;
  }
  return result;
}

Value broadcast_to(Value x, Shape shape) {
  const auto complaint = [&] {
    return fmt::format("a tensor of shape {} cannot be broadcast to {}", to_string(x.shape()),
                       to_string(shape));
  };
  const int added = static_cast<int>(shape.size()) - x.rank();
  if (added < 0) throw Error(complaint());
  Indices indices = axes_of(x.shape(), added);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Sym& extent = shape[added + axis];
    if (x.extent(axis) == 1 || x.extent(axis) == extent) continue;
    indices[axis] = Sym::axis(added + axis, extent) *
                    broadcast_step(x.graph(), x.extent(axis), extent, complaint());
  }
  return view(x, std::move(shape), std::move(indices));
}

Value along_axis(Value vector, int axis, int rank) {
  if (vector.rank() != 1)
    fail("a tensor of shape {} stands where a vector is needed", to_string(vector.shape()));
  Shape shape(rank, 1);
  shape.at(axis) = vector.extent(0);
  return reshape(vector, std::move(shape));
}

Value slice(Value x, int axis, const Sym& begin, const Sym& count, int64_t step) {
  check_axis(x, axis);
  Shape shape = x.shape();
  shape[axis] = count;
  Indices indices = axes_of(shape);
  indices[axis] = begin + indices[axis] * step;
  return view(x, std::move(shape), std::move(indices));
}

Value row(Value x, int axis, const Sym& index) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  // No index is in range here, so this never runs.
  if (x.extent(axis) == 0) return zeros(x.graph(), x.dtype(), shape);
  Indices indices = axes_of(shape);
  indices.insert(indices.begin() + axis, x.extent(axis) == 1 ? 0 : index);
  return view(x, std::move(shape), std::move(indices));
}

Value flip(Value x, int axis) { return slice(x, axis, x.extent(axis) - 1, x.extent(axis), -1); }

Value pad(Value x, const Shape& before, const Shape& after, Scalar fill) {
  FERRULE_ASSERT(before.size() == x.rank() && after.size() == x.rank());
  Shape shape;
  Indices indices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(before[axis] + x.extent(axis) + after[axis]);
    indices.push_back(Sym::axis(axis, shape.back()) - before[axis]);
  }
  return view(x, std::move(shape), Access::bounded(std::move(indices), x.shape()), fill);
}

Value cut_or_pad(Value x, const Shape& shape) {
  return view(x, shape, Access::bounded(axes_of(shape), x.shape()), Scalar::integer(x.dtype(), 0));
}

Value map(const std::vector<Value>& operands,
          const std::function<Expr(std::span<const Expr>)>& body) {
  Shape shape;
  for (const Value operand : operands)
    shape = broadcast_shapes(operand.graph(), shape, operand.shape());
  std::vector<Value> tensors;
  std::vector<Expr> elements;
  for (const Value operand : operands) {
    if (const Scalar* literal = literal_of(operand.node())) {
      elements.emplace_back(*literal);
    } else {
      elements.push_back(Expr::operand(static_cast<int>(tensors.size()), operand.dtype()));
      tensors.push_back(broadcast_to(operand, shape));
    }
  }
  const Expr result = body(elements);
  return operands.front().graph().add(Map{result}, tensors, {result.dtype(), std::move(shape)});
}

Value apply(Op op, std::vector<Value> operands) {
  return map(operands, [op](std::span<const Expr> x) {
    return apply(op, std::vector<Expr>(x.begin(), x.end()));
  });
}

Value cast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return map({x}, [dtype](std::span<const Expr> element) { return cast(element[0], dtype); });
}

Value Argument::beside(const Argument& other) const {
  if (tensor_) return *tensor_;
  if (!other.tensor_) bug("neither side of an operation is a tensor");
  return scalar_like(*other.tensor_, number_);
}

Value apply(Op op, const Argument& a, const Argument& b) {
  return apply(op, std::vector<Value>{a.beside(b), b.beside(a)});
}

Value concat(const std::vector<Value>& parts, int axis) {
  if (parts.empty()) fail("there is nothing to join");
  const Value first = parts.front();
  check_axis(first, axis);
  if (parts.size() == 1) return first;
  Shape shape = first.shape();
  Sym total = 0;
  std::vector<Value> conformed = parts;
  for (Value& part : conformed) {
    if (part.dtype() != first.dtype())
      fail("{} and {} tensors cannot be joined", first.dtype(), part.dtype());
    if (part.rank() == first.rank()) shape[axis] = part.extent(axis);
    if (part.shape() != shape) {
      part = conform(part, shape,
                     fmt::format("the shapes {} and {} cannot be joined along axis {}",
                                 to_string(first.shape()), to_string(part.shape()), axis));
    }
    total += shape[axis];
  }
  shape[axis] = total;
  return first.graph().add(Concat{axis}, conformed, {first.dtype(), std::move(shape)});
}

Value gather(Value data, const std::vector<Value>& picks, Shape shape, Gather gather) {
  std::vector<Value> operands{data};
  for (const Value pick : picks) {
    if (!is_integer(pick.dtype())) fail("the indices are {}, but must be integers", pick.dtype());
    operands.push_back(broadcast_to(pick, shape));
  }
  if (is_empty(data.shape())) {
    require(
        data.graph(), {-product(shape)},
        fmt::format("no element can be taken from a tensor of shape {}", to_string(data.shape())));
  }
  return data.graph().add(std::move(gather), operands, {data.dtype(), std::move(shape)});
}

Value take(Value data, Value indices, int axis) {
  check_axis(data, axis);
  Shape shape = data.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  const Indices axes = axes_of(shape);
  Gather rule{{axes.begin(), axes.end()}};
  const auto picked = rule.indices.begin() + axis;
  rule.indices.insert(rule.indices.erase(picked, picked + indices.rank()), std::nullopt);
  return gather(data, {view(indices, shape, axes_of(indices.shape(), axis))}, shape,
                std::move(rule));
}

}  // namespace ferrule
