// Reductions, pooling, matrix products and convolutions, as index maps.
#include <algorithm>

#include "graph/builder.hpp"
#include "graph/sizes.hpp"

namespace ferrule {
namespace {

/// A window's output extents and taps, and where each tap reads.
struct WindowIndices {
  Shape outputs;
  Shape taps;
  Indices positions;
};

WindowIndices window_indices(const std::vector<WindowAxis>& window, int first_output,
                             int first_tap) {
  WindowIndices result;
  for (const WindowAxis& axis : window) {
    result.outputs.push_back(axis.outputs);
    result.taps.push_back(axis.taps);
    result.positions.push_back(Sym::axis(first_output++, axis.outputs) * axis.stride +
                               Sym::axis(first_tap++, axis.taps) * axis.dilation - axis.padding);
  }
  return result;
}

Shape leading(const Shape& shape, size_t dropped) {
  return {shape.begin(), shape.end() - static_cast<ptrdiff_t>(std::min(dropped, shape.size()))};
}

void check_extents(const Shape& extents) {
  if (is_static(extents)) element_count(extents_of(extents));
}

}  // namespace

Value reduce(Value x, Shape shape, Reduce reduce) {
  check_operator(reduce.op, x.dtype());
  check_extents(reduce.extents);
  return x.graph().add(std::move(reduce), {x}, {x.dtype(), std::move(shape)});
}

Value contract(Value left, Value right, Shape shape, Contract contract) {
  if (left.dtype() != right.dtype()) {
    fail("the operands are {} and {}, but must have one type", left.dtype(), right.dtype());
  }
  if (!accepts(Op::Mul, left.dtype())) fail("products are not supported on {}", left.dtype());
  check_extents(contract.extents);
  return left.graph().add(std::move(contract), {left, right}, {left.dtype(), std::move(shape)});
}

Value reduce(Op op, Value x, const std::vector<int>& axes, bool keep) {
  std::vector<bool> reduced(x.rank());
  for (const int axis : axes) {
    check_axis(x, axis);
    if (reduced[axis]) fail("axis {} is listed twice", axis);
    reduced[axis] = true;
  }
  const int rank = keep ? x.rank() : x.rank() - static_cast<int>(axes.size());
  Shape shape;
  Reduce rule{op, {}, {}};
  for (int axis = 0; axis < x.rank(); ++axis) {
    Shape& domain = reduced[axis] ? rule.extents : shape;
    const int number = (reduced[axis] ? rank : 0) + static_cast<int>(domain.size());
    rule.access.indices.push_back(Sym::axis(number, x.extent(axis)));
    domain.push_back(x.extent(axis));
    if (reduced[axis] && keep) shape.emplace_back(1);
  }
  return reduce(x, std::move(shape), std::move(rule));
}

Value matmul(Value a, Value b) {
  const auto complaint = [&] {
    return fmt::format("matrices of shapes {} and {} cannot be multiplied", to_string(a.shape()),
                       to_string(b.shape()));
  };
  if (a.rank() == 0 || b.rank() == 0) throw Error(complaint());
  if (const int axis = std::max(b.rank() - 2, 0); a.shape().back() != b.extent(axis)) {
    const std::string mismatch = complaint();
    const Sym& depth = std::ranges::min(b.extent(axis), a.shape().back(), {}, &Sym::complexity);
    a = conform(a, with_extent(a.shape(), a.rank() - 1, depth), mismatch);
    b = conform(b, with_extent(b.shape(), axis, depth), mismatch);
  }
  Shape shape = broadcast_shapes(a.graph(), leading(a.shape(), 2), leading(b.shape(), 2));
  for (Value* factor : {&a, &b}) {
    // An extent of 1 needs no view, since the contraction can ignore its index.
    Shape fitted = factor->shape();
    for (int axis = factor->rank() - 2, other = static_cast<int>(shape.size()); axis-- > 0;) {
      --other;
      if (fitted[axis] != 1) fitted[axis] = shape[other];
    }
    *factor = broadcast_to(*factor, fitted);
  }
  const Shape a_batch = leading(a.shape(), 2);
  const Shape b_batch = leading(b.shape(), 2);
  Contract rule{{a.shape().back()},
                {axes_of(a_batch, static_cast<int>(shape.size() - a_batch.size()))},
                {axes_of(b_batch, static_cast<int>(shape.size() - b_batch.size()))}};
  const auto add_axis = [&](const Sym& extent) {
    shape.push_back(extent);
    return Sym::axis(static_cast<int>(shape.size()) - 1, extent);
  };
  if (a.rank() > 1) rule.left.indices.push_back(add_axis(a.extent(a.rank() - 2)));
  const Indices column = b.rank() > 1 ? Indices{add_axis(b.shape().back())} : Indices{};
  const Sym depth = Sym::axis(static_cast<int>(shape.size()), rule.extents[0]);
  rule.left.indices.push_back(depth);
  rule.right.indices = joined(joined(rule.right.indices, {depth}), column);
  return contract(a, b, std::move(shape), std::move(rule));
}

Value pool(Op op, Value x, const std::vector<WindowAxis>& window) {
  if (window.size() > x.rank())
    fail("a window of {} axes does not fit a tensor of shape {}", window.size(),
         to_string(x.shape()));
  const Shape outer = leading(x.shape(), window.size());
  const auto [outputs, taps, positions] =
      window_indices(window, static_cast<int>(outer.size()), x.rank());
  return reduce(x, joined(outer, outputs),
                {op, taps, Access::bounded(joined(axes_of(outer), positions), x.shape())});
}

Value convolve(Value x, Value weights, const std::vector<WindowAxis>& window, int64_t groups) {
  if (x.rank() != window.size() + 2 || weights.rank() != x.rank()) {
    fail("an input of shape {} and weights of shape {} do not make a {}-dimensional convolution",
         to_string(x.shape()), to_string(weights.shape()), window.size());
  }
  const Sym& filters = weights.extent(0);
  const Sym& depth = weights.extent(1);
  require(x.graph(), {groups < 1 ? -1 : -(filters % groups)},
          fmt::format("{} filters cannot be split into {} groups", filters, groups));
  if (x.extent(1) != depth * groups) {
    x = conform(x, with_extent(x.shape(), 1, depth * groups),
                fmt::format("the input has {} channels but the weights expect {}", x.extent(1),
                            depth * groups));
  }

  // The result is [batch, group, filter in the group, spatial...] until the last line.
  const int rank = x.rank() + 1;
  const auto [outputs, taps, positions] = window_indices(window, 3, rank + 1);
  const Shape front{x.extent(0), groups, filters / groups};
  const Shape extents = joined({depth}, taps);
  const Shape filter_shape = joined({front[1], front[2]}, extents);
  const Indices axes = axes_of(front);
  const Sym channel = axes[1] * depth + Sym::axis(rank, depth);
  const Value sums = contract(x, reshape(weights, filter_shape), joined(front, outputs),
                              {extents,
                               Access::bounded(joined({axes[0], channel}, positions), x.shape()),
                               {joined({axes[1], axes[2]}, axes_of(extents, rank))}});
  return reshape(sums, joined({x.extent(0), filters}, outputs));
}

}  // namespace ferrule
