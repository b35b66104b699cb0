// Slices, pads and gathers.
#include <bit>

#include "import/tflite/operators.hpp"

namespace ferrule::tflite {
namespace {

/// A length of -1 takes the rest of its axis.
Value slice_by_lengths(const Node& node) {
  Value x = node.input(0);
  const Shape begins = node.sizes(1, "list of starts", x.rank());
  const Shape lengths = node.sizes(2, "list of lengths", x.rank());
  const std::string complaint =
      fmt::format("a slice of {} from {} is outside the shape {}", spell_known(lengths),
                  spell_known(begins), to_string(x.shape()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Sym rest = x.extent(axis) - begins[axis];
    const Sym length = lengths[axis] + is_positive(-lengths[axis]) * (rest + 1);
    require(node.graph(), {begins[axis], lengths[axis] + 1, length, rest - length}, complaint);
    x = slice(x, axis, begins[axis], shortened(node.graph(), length));
  }
  return x;
}

/// Python's `x[begin:end:step]` along one axis.
Value stepped(Value x, int axis, const std::optional<Sym>& begin, const std::optional<Sym>& end,
              int64_t step) {
  if (step == 0 || step < -kMaxElements || step > kMaxElements) fail("it has the stride {}", step);
  const Sym low = step > 0 ? 0 : -1;
  const Sym high = x.extent(axis) + low;
  const auto place = [&](const std::optional<Sym>& index, const Sym& otherwise) {
    return index ? max(min(from_start(*index, x.extent(axis)), high), low) : otherwise;
  };
  const Sym first = place(begin, step > 0 ? low : high);
  const Sym last = place(end, step > 0 ? high : low);
  const Sym count = ceil_div(max(step > 0 ? last - first : first - last, 0), std::abs(step));
  return slice(x, axis, first, shortened(x.graph(), count), step);
}

Value indexed(Value x, int axis, const Sym& index) {
  const Sym position = from_start(index, x.extent(axis));
  require(x.graph(), {position, x.extent(axis) - 1 - position},
          fmt::format("its index is outside an axis of {}", x.extent(axis)));
  return without_axis(slice(x, axis, position, 1), axis);
}

/// Each item is a range, an index, a new axis or an ellipsis, as its bit in the masks says.
Value strided_slice(const Node& node) {
  const auto& options = node.options<schema::StridedSliceOptions>();
  const Extents steps = node.integers(3, "strides");
  const int items = static_cast<int>(steps.size());
  if (items >= kMaxRank) fail("it has {} strides, but the limit is {}", items, kMaxRank - 1);
  const Shape begins = node.sizes(1, "list of starts", items);
  const Shape ends = node.sizes(2, "list of ends", items);
  const uint32_t used = (1U << items) - 1;
  const uint32_t ellipses = options.ellipsis_mask() & used;
  const uint32_t new_axes = options.new_axis_mask() & used & ~ellipses;
  Value x = node.input(0);
  const int skipped = x.rank() - std::popcount(used & ~ellipses & ~new_axes);
  if (skipped < 0) fail("it slices more axes than the shape {} has", to_string(x.shape()));
  if (std::popcount(ellipses) > 1) fail("it has more than one ellipsis");
  for (int item = 0, axis = 0; item < items; ++item) {
    const auto is_set = [&](uint32_t mask) { return (mask >> item & 1) != 0; };
    const auto unless = [&](uint32_t mask, const Sym& bound) {
      return is_set(mask) ? std::nullopt : std::optional(bound);
    };
    if (is_set(ellipses)) {
      axis += skipped;
    } else if (is_set(new_axes)) {
      x = with_axis(x, axis++);
    } else if (is_set(options.shrink_axis_mask())) {
      x = indexed(x, axis, unless(options.begin_mask(), begins[item]).value_or(0));
    } else {
      const Sym end = options.offset() ? begins[item] + ends[item] : ends[item];
      x = stepped(x, axis++, unless(options.begin_mask(), begins[item]),
                  unless(options.end_mask(), end), steps[item]);
    }
  }
  return x;
}

Value reverse(const Node& node) {
  Value x = node.input(0);
  for (const int64_t axis : node.integers(1, "axes"))
    x = stepped(x, resolve_axis(axis, x.rank()), std::nullopt, std::nullopt, -1);
  return x;
}

struct Pads {
  explicit Pads(const Node& node) {
    const Shape pairs = node.sizes(1, "list of pads", 2 * node.input(0).rank());
    require(node.graph(), pairs,
            fmt::format("its pads {} must not be negative", spell_known(pairs)));
    for (size_t i = 0; i < pairs.size(); ++i) (i % 2 == 0 ? before : after).push_back(pairs[i]);
  }

  Shape before;
  Shape after;
};

Value pad_with_constant(const Node& node) {
  const Value x = node.input(0);
  const Pads pads(node);
  Value padded = pad(x, pads.before, pads.after, padding_of(node));
  require_within_limit(node.graph(), padded.shape());
  if (!node.has_input(2)) return padded;
  const Value fill = only_element(node.input(2, {x.dtype()}), "constant");
  if (const std::optional<Array> known = node.constant_input(2))
    return pad(x, pads.before, pads.after, element(*known, 0));
  const Value inside = generate(node.graph(), x.shape(), Scalar::integer(DType::Bool, 1));
  return where(pad(inside, pads.before, pads.after, Scalar::integer(DType::Bool, 0)), padded, fill);
}

Value mirror_pad(const Node& node) {
  const schema::MirrorPadMode mode{node.options<schema::MirrorPadOptions>().mode()};
  if (mode != schema::MirrorPadMode::REFLECT && mode != schema::MirrorPadMode::SYMMETRIC)
    fail("its mode is neither REFLECT nor SYMMETRIC");
  const int repeated = mode == schema::MirrorPadMode::SYMMETRIC ? 1 : 0;  // Whether the edge is.
  const Value x = node.input(0);
  const Pads pads(node);
  Shape shape;
  Indices indices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Sym& extent = x.extent(axis);
    shape.push_back(pads.before[axis] + extent + pads.after[axis]);
    const Sym position = Sym::axis(axis, shape.back()) - pads.before[axis];
    indices.push_back(position);
    if (shape.back() == extent) continue;
    require(node.graph(), {extent - 1 + repeated - max(pads.before[axis], pads.after[axis])},
            fmt::format("its pads are too wide for axis {} of {}", axis, to_string(x.shape())));
    indices.back() =
        min(max(position, -position - repeated), 2 * (extent - 1) + repeated - position);
  }
  return view(x, shape, indices);
}

Value gather_along(const Node& node) {
  const auto& options = node.options<schema::GatherOptions>();
  const Value data = node.input(0);
  const Value picks = node.input(1, {DType::I16, DType::I32, DType::I64});
  const int axis = resolve_axis(options.axis(), data.rank());
  const int batch = options.batch_dims() + (options.batch_dims() < 0 ? picks.rank() : 0);
  if (batch < 0 || batch > axis || batch > picks.rank())
    fail("it cannot have {} batch axes", options.batch_dims());
  if (batch == 0) return take(data, picks, axis);

  const Shape own(picks.shape().begin() + batch, picks.shape().end());
  const Shape shared(data.shape().begin(), data.shape().begin() + batch);
  const Value conformed = conform(picks, joined(shared, own), "its operands' batch axes differ");
  Shape shape = data.shape();
  shape.insert(shape.erase(shape.begin() + axis), own.begin(), own.end());
  const Indices axes = axes_of(shape);
  Gather rule{{axes.begin(), axes.end()}};
  const auto picked = rule.indices.begin() + axis;
  rule.indices.insert(rule.indices.erase(picked, picked + std::ssize(own)), std::nullopt);
  return gather(data, {view(conformed, shape, joined(axes_of(shared), axes_of(own, axis)))}, shape,
                rule);
}

Value gather_nd(const Node& node) {
  const Value data = node.input(0);
  const Value picks = node.input(1, {DType::I16, DType::I32, DType::I64});
  const int last = resolve_axis(-1, picks.rank());
  const Sym& depth = picks.extent(last);
  if (!depth.is_constant() || depth == 0 || depth.value() > data.rank())
    fail("indices of shape {} do not fit the shape {}", to_string(picks.shape()),
         to_string(data.shape()));
  const Shape outer(picks.shape().begin(), picks.shape().end() - 1);
  const Shape inner(data.shape().begin() + depth.value(), data.shape().end());
  const Shape shape = joined(outer, inner);
  std::vector<Value> coordinates;
  Gather rule;
  for (int64_t k = 0; k < depth.value(); ++k) {
    coordinates.push_back(view(picks, shape, joined(axes_of(outer), {k})));
    rule.indices.emplace_back();
  }
  for (const Sym& index : axes_of(inner, last)) rule.indices.emplace_back(index);
  return gather(data, coordinates, shape, rule);
}

}  // namespace

Family indexing_operators() {
  return {
      {"GATHER", gather_along},    {"GATHER_ND", gather_nd},         {"MIRROR_PAD", mirror_pad},
      {"PAD", pad_with_constant},  {"PADV2", pad_with_constant},     {"REVERSE_V2", reverse},
      {"SLICE", slice_by_lengths}, {"STRIDED_SLICE", strided_slice},
  };
}

}  // namespace ferrule::tflite
