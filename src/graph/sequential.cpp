#include "graph/sequential.hpp"

#include "graph/builder.hpp"
#include "graph/sizes.hpp"

namespace ferrule {
namespace {

/// `pick` with the rank of `shape`, and along each axis either its extent or 1.
Value fitted_pick(Value pick, Shape shape) {
  if (!is_integer(pick.dtype())) fail("the indices are {}, but must be integers", pick.dtype());
  const int added = static_cast<int>(shape.size()) - pick.rank();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis < added || pick.extent(axis - added) == 1) shape[axis] = 1;
  }
  return broadcast_to(pick, std::move(shape));
}

/// Each point's own indices, with a gap at `axis`.
std::vector<std::optional<Sym>> indices_along(Value data, Value indices, int axis) {
  check_axis(data, axis);
  const std::string complaint = fmt::format("indices of shape {} do not fit data of shape {}",
                                            to_string(indices.shape()), to_string(data.shape()));
  if (indices.rank() != data.rank()) throw Error(complaint);
  std::vector<std::optional<Sym>> result(data.rank());
  std::vector<Sym> margins;
  for (int other = 0; other < data.rank(); ++other) {
    if (other == axis) continue;
    result[other] = Sym::axis(other, indices.extent(other));
    margins.push_back(data.extent(other) - indices.extent(other));
  }
  require(data.graph(), margins, complaint);
  return result;
}

}  // namespace

Value scan(Op op, Value x, int axis) {
  check_axis(x, axis);
  check_operator(op, x.dtype());
  return x.extent(axis) == 1 ? x : x.graph().add(Scan{op, axis}, {x}, x.type());
}

Value running_totals(Op op, Value x, int axis, RunningOrder order) {
  if (order.is_reversed) x = flip(x, axis);
  if (order.is_exclusive) {
    const Shape none(x.rank());
    x = pad(x, with_extent(none, axis, 1), with_extent(none, axis, -1), identity_of(op, x.dtype()));
  }
  const Value totals = scan(op, x, axis);
  return order.is_reversed ? flip(totals, axis) : totals;
}

Value scatter(Value data, Value updates, const std::vector<Value>& picks, Scatter scatter) {
  if (updates.dtype() != data.dtype())
    fail("the updates are {}, but the data is {}", updates.dtype(), data.dtype());
  if (scatter.combine) check_operator(*scatter.combine, data.dtype());
  std::vector<Value> operands{data, updates};
  for (const Value pick : picks) operands.push_back(fitted_pick(pick, updates.shape()));
  if (is_empty(data.shape())) {
    require(data.graph(), {-product(updates.shape())},
            fmt::format("no element can be put in a tensor of shape {}", to_string(data.shape())));
  }
  if (is_empty(data.shape()) || is_empty(updates.shape())) return data;
  return data.graph().add(std::move(scatter), operands, data.type());
}

Value take_along(Value data, Value indices, int axis) {
  return gather(data, {indices}, indices.shape(), {indices_along(data, indices, axis)});
}

Value put_along(Value data, Value indices, Value updates, int axis, std::optional<Op> combine) {
  updates = conform(updates, indices.shape(),
                    fmt::format("updates of shape {} do not fit indices of shape {}",
                                to_string(updates.shape()), to_string(indices.shape())));
  return scatter(data, updates, {indices}, {indices_along(data, indices, axis), combine});
}

Value argsort(Value x, int axis, const Sym& count, bool descending) {
  check_axis(x, axis);
  if (!accepts(Op::Less, x.dtype())) fail("sorting is not supported on {}", x.dtype());
  std::vector<int> order = identity_order(x.rank());
  order.erase(order.begin() + axis);
  order.push_back(axis);
  const Value rows = transpose(x, order);
  const Value sorted = x.graph().add(Sort{descending}, {rows},
                                     {DType::I64, with_extent(rows.shape(), x.rank() - 1, count)});
  return transpose(sorted, inverse_order(order));
}

Value true_positions(Value mask, const std::string& name) {
  const Value total = reduce(Op::Add, cast(mask, DType::I64), {0}, false);
  return true_positions(mask, read_sizes(total, name, "").front());
}

Value true_positions(Value mask, const Sym& count) {
  FERRULE_ASSERT(mask.dtype() == DType::Bool && mask.rank() == 1);
  Graph& graph = mask.graph();
  const Value positions = iota(graph, mask.shape(), 0);
  if (count == mask.extent(0)) return positions;
  // Each true position goes to its rank, counted from 1, and all the others to a spare place at 0.
  const Value places = where(mask, scan(Op::Add, cast(mask, DType::I64), 0), 0);
  const Value blank = zeros(graph, DType::I64, {count + 1});
  return slice(put_along(blank, places, positions, 0), 0, 1, count);
}

}  // namespace ferrule
