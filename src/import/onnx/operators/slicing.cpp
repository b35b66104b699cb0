// Slices and pads.

#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// A slice's bound, counted from the start. It may still lie outside the axis.
Sym position_of(Graph& graph, const Sym& bound, const Sym& extent) {
  // Exporters write the ends of int64 for "all the rest".
  if (bound.lowest() >= kMaxElements) return extent;
  if (bound.highest() <= -kMaxElements) return -1;
  return holds(graph, bound) ? bound : from_start(bound, extent);
}

Value slice_axis(Value x, int axis, const Sym& start, const Sym& end, Sym step) {
  Graph& graph = x.graph();
  step = min(max(step, -kMaxElements), kMaxElements);
  require(graph, {distance(step, 0) - 1}, fmt::format("its step along axis {} is zero", axis));
  const Sym stride = shortened(graph, distance(step, 0));
  const Sym forwards = shortened(graph, is_positive(step));
  const auto by_direction = [&](const Sym& if_forwards, const Sym& if_backwards) {
    return forwards * if_forwards + (1 - forwards) * if_backwards;
  };

  // ONNX's other clamps only empty the slice, as the one on its length does with a shorter formula.
  const Sym& extent = x.extent(axis);
  const Sym begin = shortened(graph, max(position_of(graph, start, extent), 0));
  const Sym first = by_direction(begin, min(begin, extent - 1));
  const Sym stop = position_of(graph, end, extent);
  const Sym span = by_direction(min(stop, extent) - begin, min(begin, extent - 1) - max(stop, -1));
  const Sym count = shortened(graph, max(ceil_div(span, stride), 0));

  const Shape shape = with_extent(x.shape(), axis, count);
  Indices indices = axes_of(shape);
  indices[axis] = first + indices[axis] * by_direction(stride, -stride);
  return view(x, shape, indices);
}

Value slice_of(const Node& node) {
  Value x = node.input(0);
  const auto bounds = [&](std::string_view name, int position, std::optional<size_t> count) {
    if (node.opset() >= 10) return node.known_sizes(position, name, count);
    Shape stated = shape_of(node.integers(name));
    require_length(stated.size(), count.value_or(stated.size()), name);
    return stated;
  };
  const std::optional<Extents> listed = node.moved_integers("axes", 10, 3);
  const std::vector<Sym> starts =
      bounds("starts", 1, listed ? std::optional(listed->size()) : std::nullopt);
  const std::vector<Sym> ends = bounds("ends", 2, starts.size());
  const std::vector<Sym> steps = node.has_input(4) ? node.known_sizes(4, "steps", starts.size())
                                                   : std::vector<Sym>(starts.size(), 1);
  const std::vector<int> leading = identity_order(starts.size());
  const std::vector<int> axes =
      resolve_axes(listed.value_or(Extents(leading.begin(), leading.end())), x.rank());
  for (size_t i = 0; i < axes.size(); ++i) x = slice_axis(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

/// The index in [0, extent) whose element a pad repeats at `index`.
Sym repeated_index(std::string_view mode, const Sym& index, const Sym& extent) {
  if (extent == 1) return 0;
  if (mode == "edge") return min(max(index, 0), extent - 1);
  if (mode == "wrap") return index % extent;
  const Sym period = max((extent - 1) * 2, 1);
  return min(index % period, period - index % period);
}

/// What a pad adds at either end of each axis, and the shape of its result.
struct Margins {
  Shape before;
  Shape after;
  Shape shape;
};

Value pad_by_repeating(Value x, const Margins& margins, std::string_view mode) {
  Graph& graph = x.graph();
  Indices indices = axes_of(margins.shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    // What a negative amount crops is gone before anything is repeated.
    const Sym& before = margins.before[axis];
    const Sym cropped = max(-before, 0);
    const Sym kept = x.extent(axis) - cropped + min(margins.after[axis], 0);
    Sym index = indices[axis] - max(before, 0);
    if (kept != margins.shape[axis] && margins.shape[axis] != 0) {
      require(graph, {max(kept - 1, -margins.shape[axis])},
              fmt::format("axis {} has no elements for the mode '{}' to repeat", axis, mode));
      index = repeated_index(mode, index, shortened(graph, max(kept, 1)));
    }
    indices[axis] = cropped + index;
  }
  return view(x, margins.shape, indices);
}

Value pad_with(const Node& node, Value x, const Margins& margins, Value fill) {
  if (fill.dtype() != x.dtype()) {
    fail("its constant_value is {}, but its input is {}", fill.dtype(), x.dtype());
  }
  Indices indices = axes_of(margins.shape);
  for (int axis = 0; axis < x.rank(); ++axis) indices[axis] += -margins.before[axis];
  const Access access = Access::bounded(indices, x.shape());
  if (const auto known = node.constant_if_known(fill))
    return view(x, margins.shape, access, element(*known, 0));
  const Value inside = view(generate(node.graph(), x.shape(), Scalar::integer(DType::Bool, 1)),
                            margins.shape, access, Scalar::integer(DType::Bool, 0));
  return where(inside, view(x, margins.shape, access, Scalar::integer(x.dtype(), 0)), fill);
}

Margins margins_of(const Node& node, Value x) {
  const std::vector<int> axes = node.has_input(3)
                                    ? resolve_axes(node.known_integers(3, "axes"), x.rank())
                                    : identity_order(x.rank());
  const Shape pads = node.opset() < 11
                         ? shape_of(node.integers(node.opset() < 2 ? "paddings" : "pads"))
                         : node.known_sizes(1, "pads", 2 * axes.size());
  require_length(pads.size(), 2 * axes.size(), "pads");
  Margins margins{Shape(x.rank()), Shape(x.rank()), x.shape()};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    margins.before[axis] = pads[i];
    margins.after[axis] = pads[i + axes.size()];
    margins.shape[axis] += margins.before[axis] + margins.after[axis];
  }
  require(node.graph(), margins.shape,
          fmt::format("its pads {} crop more than all of the shape {}", spell_known(pads),
                      to_string(x.shape())));
  require_within_limit(node.graph(), margins.shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (margins.shape[axis] != x.extent(axis))
      margins.shape[axis] = shortened(node.graph(), margins.shape[axis]);
  }
  return margins;
}

Value pad_of(const Node& node) {
  const Value x = node.input(0);
  const Margins margins = margins_of(node, x);
  const Value fill = node.has_input(2)
                         ? node.scalar_input(2)
                         : scalar_like(x, node.opset() < 11 ? node.real("value", 0) : 0);
  const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  return mode == "constant" ? pad_with(node, x, margins, fill) : pad_by_repeating(x, margins, mode);
}

Value crop_or_pad_about_centre(const Node& node) {
  const Value x = node.input(0);
  const std::vector<int> axes =
      node.has("axes") ? resolve_axes(node.integers("axes"), x.rank()) : identity_order(x.rank());
  const Shape extents = node.known_shape(1, "shape", axes.size());
  Margins margins{Shape(x.rank()), Shape(x.rank()), x.shape()};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Sym growth = extents[i] - x.extent(axes[i]);
    margins.before[axes[i]] = max(growth, 0) / 2 - max(-growth, 0) / 2;
    margins.shape[axes[i]] = extents[i];
  }
  require_within_limit(node.graph(), margins.shape);
  return pad_with(node, x, margins, zeros(node.graph(), x.dtype(), {}));
}

}  // namespace

Family slicing_operators() {
  return {{"CenterCropPad", crop_or_pad_about_centre}, {"Pad", pad_of}, {"Slice", slice_of}};
}

}  // namespace ferrule::onnx
