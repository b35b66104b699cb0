// Gathers and scatters, and the operators that choose elements by their positions.

#include "graph/layers.hpp"
#include "graph/sequential.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// Indices that are known are checked now, and others when the model runs.
Value checked_indices(const Node& node, Value indices, Value data, int axis) {
  const Sym& extent = data.extent(axis);
  const std::optional<Array> known = node.constant_if_known(indices);
  for (int64_t i = 0; known && extent.is_constant() && i < known->size(); ++i) {
    const int64_t index = element(*known, i).as_integer();
    if (index < -extent.value() || index >= extent.value()) {
      fail("the index {} is out of range for axis {} of the shape {}", index, axis,
           to_string(data.shape()));
    }
  }
  return indices;
}

Value gather_slices(const Node& node) {
  const Value data = node.input(0);
  const int axis = resolve_axis(node.integer("axis", 0), data.rank());
  const Value indices = checked_indices(node, node.integer_input(1), data, axis);
  const auto known = indices.rank() == 0 && is_signed(indices.dtype())
                         ? node.sizes_if_known(indices)
                         : std::nullopt;
  if (!known) return take(data, indices, axis);
  // A known index, such as a loop's counter, makes a view, which costs nothing.
  const Sym& extent = data.extent(axis);
  const Sym index = max(min(known->front(), kMaxElements), -kMaxElements - 1);
  require(node.graph(), {index + extent, extent - 1 - index},
          fmt::format("an index is out of range for axis {} of the shape {}", axis,
                      to_string(data.shape())));
  return row(data, axis, from_start(index, extent));
}

Value gather_elements(const Node& node) {
  const Value data = node.input(0);
  const int axis = resolve_axis(node.integer("axis", 0), data.rank());
  require_rank(node.input(1), data.rank(), "indices");
  return take_along(data, checked_indices(node, node.integer_input(1), data, axis), axis);
}

/// The slices of a tensor that the tuples along the last axis of operand 1 choose.
struct Slices {
  Shape shape;  ///< The tuples' axes, and then those of one slice.
  std::vector<std::optional<Sym>> indices;
  std::vector<Value> picks;
};

/// The first `batch` axes of the data and of the tuples go together.
Slices chosen_slices(const Node& node, Value data, int64_t batch) {
  const Value indices = node.integer_input(1);
  require_rank_at_least(indices, 1, "indices");
  const Shape tuples(indices.shape().begin(), indices.shape().end() - 1);
  const Sym& width = indices.shape().back();
  if (!width.is_constant())
    reject("the last extent of its indices, {}, must not be free", to_string(indices.shape()));
  const std::string complaint = fmt::format(
      "indices of shape {} do not fit data of shape {}{}", to_string(indices.shape()),
      to_string(data.shape()), batch == 0 ? "" : fmt::format(" with batch_dims {}", batch));
  if (batch < 0 || batch > std::ssize(tuples) || batch + width.value() > data.rank())
    throw Error(complaint);
  require_equal(node.graph(), {tuples.begin(), tuples.begin() + batch},
                {data.shape().begin(), data.shape().begin() + batch}, complaint);

  const Shape rest(data.shape().begin() + batch + width.value(), data.shape().end());
  Slices slices{joined(tuples, rest)};
  const Indices axes = axes_of(slices.shape);
  slices.indices = {axes.begin(), axes.begin() + batch};
  for (int k = 0; k < width.value(); ++k) {
    const Value pick =
        view(indices, joined(tuples, Shape(rest.size(), 1)), joined(axes_of(tuples), {k}));
    slices.picks.push_back(checked_indices(node, pick, data, static_cast<int>(batch) + k));
    slices.indices.emplace_back();
  }
  slices.indices.insert(slices.indices.end(), axes.begin() + std::ssize(tuples), axes.end());
  return slices;
}

Value gather_tuples(const Node& node) {
  const Value data = node.input(0);
  const Slices slices = chosen_slices(node, data, node.integer("batch_dims", 0));
  return gather(data, slices.picks, slices.shape, {slices.indices});
}

std::optional<Op> reduction_of(const Node& node) {
  const std::string_view name = node.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (name == "none") return std::nullopt;
  const bool is_logical = node.input(0).dtype() == DType::Bool;
  if (name == "add") return is_logical ? Op::Max : Op::Add;
  if (name == "mul") return is_logical ? Op::Min : Op::Mul;
  return name == "max" ? Op::Max : Op::Min;
}

Value scatter_elements(const Node& node) {
  const Value data = node.input(0);
  const int axis = resolve_axis(node.integer("axis", 0), data.rank());
  require_rank(node.input(1), data.rank(), "indices");
  return put_along(data, checked_indices(node, node.integer_input(1), data, axis), node.input(2),
                   axis, reduction_of(node));
}

Value scatter_tuples(const Node& node) {
  const Value data = node.input(0);
  const Slices slices = chosen_slices(node, data, 0);
  const Value updates =
      conform(node.input(2), slices.shape,
              fmt::format("its updates have shape {}, but the indices choose {}",
                          to_string(node.input(2).shape()), to_string(slices.shape)));
  return scatter(data, updates, slices.picks, {slices.indices, reduction_of(node)});
}

/// An int64 for each index of an axis of `x`, lined up with that axis.
Value one_for_each(const Node& node, int position, std::string_view role, Value x, int axis) {
  const Value vector = cast(node.integer_input(position), DType::I64);
  return along_axis(conform(vector, {x.extent(axis)},
                            fmt::format("its {} have shape {}, but the batch is {}", role,
                                        to_string(vector.shape()), x.extent(axis))),
                    axis, x.rank());
}

/// The indices along an axis of `x`, lined up with that axis.
Value steps_along(Value x, int axis) {
  return along_axis(iota(x.graph(), {x.extent(axis)}, 0), axis, x.rank());
}

/// The indices of each element of `x`, with a gap at `axis`.
std::vector<std::optional<Sym>> with_gap(Value x, int axis) {
  const Indices axes = axes_of(x.shape());
  std::vector<std::optional<Sym>> indices(axes.begin(), axes.end());
  indices[axis].reset();
  return indices;
}

Value update_cache(const Node& node) {
  const Value cache = node.input(0);
  const int axis = resolve_axis(node.integer("axis", -2), cache.rank());
  if (axis == 0) fail("its axis must not be that of the batch");
  require_rank(node.input(1), cache.rank(), "update");
  const std::string complaint =
      fmt::format("an update of shape {} does not fit a cache of shape {}",
                  to_string(node.input(1).shape()), to_string(cache.shape()));
  const Sym length = node.input(1).extent(axis);
  require(node.graph(), {cache.extent(axis) - length}, complaint);
  const Value update = conform(node.input(1), with_extent(cache.shape(), axis, length), complaint);

  Value places = steps_along(update, axis);
  const bool wraps = node.choice("mode", {"linear", "circular"}) == "circular";
  if (node.has_input(2)) {
    const Value capacity = size_like(places, cache.extent(axis));
    const Value start = one_for_each(node, 2, "write_indices", cache, 0);
    // A negative place would count from the end, so it becomes one that the scatter refuses.
    places = wraps ? apply(Op::Rem, apply(Op::Rem, start, capacity) + capacity + places, capacity)
                   : where(less(start, 0), capacity, start + places);
  }
  return scatter(cache, update, {places}, {with_gap(update, axis)});
}

Value reverse_sequence(const Node& node) {
  const Value x = node.input(0);
  require_rank_at_least(x, 2, "input");
  const int time = node.flag("time_axis", false) ? 1 : 0;
  const int batch = node.flag("batch_axis", true) ? 1 : 0;
  if (time == batch) reject("its time_axis and its batch_axis are both {}", time);
  const Value lengths = one_for_each(node, 1, "sequence_lens", x, batch);
  const Value steps = steps_along(x, time);
  const Value sources = where(less(steps, lengths), lengths - 1 - steps, steps);
  // The gather refuses a length that is too great, and in this way a negative one too.
  const Value checked = where(less(lengths, 0), size_like(steps, x.extent(time)), sources);
  return gather(x, {checked}, x.shape(), {with_gap(x, time)});
}

Value triangle(const Node& node) {
  const Value x = node.input(0);
  require_rank_at_least(x, 2, "input");
  const Shape matrix(x.shape().end() - 2, x.shape().end());
  const Indices axes = axes_of(matrix);
  const Value diagonal = generate(node.graph(), matrix, Expr::index(axes[1] - axes[0]));
  if (node.has_input(1)) node.integer_input(1);
  const Value k =
      node.has_input(1) ? cast(node.scalar_input(1), DType::I64) : scalar_like(diagonal, 0);
  return where(node.flag("upper", true) ? less_equal(k, diagonal) : less_equal(diagonal, k), x, 0);
}

}  // namespace

Family indexing_operators() {
  return {
      {"Gather", gather_slices},     {"GatherElements", gather_elements},
      {"GatherND", gather_tuples},   {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements}, {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_tuples}, {"TensorScatter", update_cache},
      {"Trilu", triangle},
  };
}

}  // namespace ferrule::onnx
