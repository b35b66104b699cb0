// Resize and Upsample, one axis at a time. The positions and weights of the samples are nodes of
// the graph, which fold to constants if the extents and the scales are known.
//
// Extents and coordinates are computed in float32, as in ONNX's shape inference and ONNX Runtime.
// It matters where they are rounded: ten times the float nearest to 0.7 is 7 only in float32.
#include <cmath>

#include "graph/layers.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

struct Method {
  std::string_view mode;
  std::string_view coordinates = "asymmetric";
  std::string_view rounding;  ///< Empty before opset 11, where it depends on the direction.
  float cubic_coefficient = 0;
  float extrapolation = 0;
  bool excludes_outside = false;
  bool antialiases = false;

  bool crops() const { return coordinates == "tf_crop_and_resize"; }
};

/// A float32 that is known now, or else a scalar that the model computes.
struct Real {
  std::optional<float> known;
  Value computed;

  Value in(Graph& graph) const {
    return known ? generate(graph, {}, Scalar::real(DType::F32, *known)) : computed;
  }
};

struct ResizedAxis {
  int axis = 0;
  Sym from;
  Sym to;
  Real scale;
  Real crop_start{0};
  Real crop_end{1};
};

Value real_size(Graph& graph, const Sym& size) { return size_scalar(graph, size, DType::F32); }

Real real_of(const Node& node, Value scalar) {
  scalar = cast(scalar, DType::F32);
  const std::optional<Array> known = node.constant_if_known(scalar);
  return known ? Real{known->elements<float>()[0]} : Real{std::nullopt, scalar};
}

std::vector<Real> reals_of(const Node& node, int position, std::string_view role, size_t count) {
  const Value vector = with_length(node.float_input(position), count, role);
  const std::optional<Array> known = node.constant_if_known(vector);
  std::vector<Real> reals;
  for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) {
    reals.push_back(known ? Real{static_cast<float>(element(*known, i).as_real())}
                          : real_of(node, view(vector, {}, {i})));
  }
  return reals;
}

Method method_of(const Node& node) {
  Method method{.mode = node.choice("mode", {"nearest", "linear", "cubic"})};
  if (node.opset() < 11) {
    if (method.mode == "cubic") fail("the mode 'cubic' needs opset 11");
    return method;
  }
  method.coordinates =
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  method.rounding =
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  method.cubic_coefficient = node.real("cubic_coeff_a", -0.75F);
  method.extrapolation = node.real("extrapolation_value", 0);
  method.excludes_outside = node.flag("exclude_outside");
  method.antialiases = node.flag("antialias");
  return method;
}

// The extents of the result.

Sym whole_extent(const Node& node, Value extent) {
  return extent_from(node, cast(extent, DType::I64), "resized", "an extent is too large");
}

ResizedAxis scaled_axis(const Node& node, int axis, const Real& scale) {
  Graph& graph = node.graph();
  const Sym& from = node.input(0).extent(axis);
  if (!scale.known) {
    require_true(node, apply(Op::And, less(0, scale.computed), less(scale.computed, INFINITY)),
                 "its scales must be positive and finite");
  } else if (!std::isfinite(*scale.known) || *scale.known <= 0) {
    fail("its scale {} must be positive and finite", *scale.known);
  }
  if (scale.known == 1) return {axis, from, from, scale};
  // A short binary fraction gives a formula, which later operators can see through.
  constexpr int kDenominator = 1024;
  const float numerator = scale.known.value_or(NAN) * kDenominator;
  if (!from.is_constant() && numerator == std::floor(numerator) && *scale.known <= kDenominator)
    return {axis, from, shortened(graph, from * static_cast<int64_t>(numerator) / kDenominator),
            scale};
  return {axis, from, whole_extent(node, real_size(graph, from) * scale.in(graph)), scale};
}

ResizedAxis sized_axis(const Node& node, int axis, const Sym& to) {
  Graph& graph = node.graph();
  const Sym& from = node.input(0).extent(axis);
  if (from == to) return {axis, from, to, {1}};
  const std::string complaint =
      fmt::format("axis {} is empty, and cannot be resized to {}", axis, spell_known({to}));
  require(graph, {max(from - 1, -to)}, complaint);
  if (from == 0) return {axis, from, from, {1}};
  const Sym ratio = to / from;
  if (!from.is_constant() && ratio.is_constant() && ratio * from == to)
    return {axis, from, to, {static_cast<float>(ratio.value())}};
  return {axis, from, to, real_of(node, real_size(graph, to) / real_size(graph, max(from, 1)))};
}

void keep_aspect_ratio(const Node& node, std::vector<ResizedAxis>& axes, bool not_larger) {
  if (axes.empty()) return;
  Graph& graph = node.graph();
  Value scale = axes.front().scale.in(graph);
  for (const ResizedAxis& axis : axes)
    scale = apply(not_larger ? Op::Min : Op::Max, scale, axis.scale.in(graph));
  for (ResizedAxis& axis : axes) {
    axis.scale = real_of(node, scale);
    // Halves round up. Adding one is exact in float64.
    axis.to = whole_extent(node, cast(scale * real_size(graph, axis.from), DType::F64) + 0.5);
  }
}

std::vector<ResizedAxis> scaled_axes(const Node& node, const std::vector<int>& axes,
                                     const std::vector<Real>& scales) {
  require_length(scales.size(), axes.size(), "scales");
  std::vector<ResizedAxis> result;
  for (size_t i = 0; i < axes.size(); ++i) result.push_back(scaled_axis(node, axes[i], scales[i]));
  return result;
}

/// Opset 11 has no way to leave out `roi` or `scales` but to make them empty.
bool is_given(const Node& node, int position) {
  return node.has_input(position) && !is_empty(node.input(position).shape());
}

std::vector<ResizedAxis> resized_axes(const Node& node, const Method& method) {
  const Value x = node.input(0);
  const std::vector<int> axes =
      node.has("axes") ? resolve_axes(node.integers("axes"), x.rank()) : identity_order(x.rank());
  const std::string_view policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (is_given(node, 2) == is_given(node, 3)) fail("it must have either scales or sizes");

  std::vector<ResizedAxis> result;
  if (is_given(node, 2)) {
    result = scaled_axes(node, axes, reals_of(node, 2, "scales", axes.size()));
  } else {
    const Shape sizes = node.known_shape(3, "sizes", axes.size());
    for (size_t i = 0; i < axes.size(); ++i) result.push_back(sized_axis(node, axes[i], sizes[i]));
    if (policy != "stretch") keep_aspect_ratio(node, result, policy == "not_larger");
  }
  if (is_given(node, 1) && method.crops()) {
    const std::vector<Real> roi = reals_of(node, 1, "roi", 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      result[i].crop_start = roi[i];
      result[i].crop_end = roi[i + axes.size()];
    }
  }
  return result;
}

// Sampling.

/// Where along the input each `index` of the output lies.
Value transformed(Value index, const ResizedAxis& axis, const Method& method) {
  Graph& graph = index.graph();
  const Value from = size_like(index, axis.from);
  const Value to = size_like(index, axis.to);
  const Value scale = axis.scale.in(graph);
  const std::string_view kind = method.coordinates;
  if (kind == "asymmetric") return index / scale;
  if (kind == "align_corners") return index * (from - 1) / maximum(to - 1, 1);
  if (kind == "tf_half_pixel_for_nn") return (index + 0.5) / scale;
  if (method.crops()) {
    const Value start = axis.crop_start.in(graph);
    const Value end = axis.crop_end.in(graph);
    const Value stretched = index * (end - start) * (from - 1) / (to - 1);
    return where(less(1, to), (from - 1) * start + stretched, (from - 1) * (0.5 * (start + end)));
  }
  const Value centred = (index + 0.5) / scale - 0.5;
  if (kind == "pytorch_half_pixel") return where(less(1, to), centred, 0);
  if (kind == "half_pixel_symmetric") return from / 2 * (1 - to / (scale * from)) + centred;
  return centred;
}

/// Whether an axis is left as it is: a bool scalar.
Value is_untouched(Graph& graph, const ResizedAxis& axis) {
  const Value is_whole =
      apply(Op::And, equal(axis.crop_start.in(graph), 0), equal(axis.crop_end.in(graph), 1));
  return apply(Op::And, is_whole, equal(axis.scale.in(graph), 1));
}

Value coordinates_of(Graph& graph, const ResizedAxis& axis, const Method& method) {
  const Value index = cast(iota(graph, {axis.to}, 0), DType::F32);
  return where(is_untouched(graph, axis), index, transformed(index, axis, method));
}

/// The elements at whole `positions`, which are moved to the nearest edge if they lie outside.
Value sample(Value x, const ResizedAxis& axis, Value positions) {
  const Value indices = cast(positions, DType::I64);
  return take(x, clamp(indices, 0, size_like(indices, axis.from - 1)), axis.axis);
}

Value is_inside(Value positions, const ResizedAxis& axis) {
  return equal(positions, clamp(positions, 0, size_like(positions, axis.from - 1)));
}

Value round_down(Value x) { return apply(Op::Floor, {x}); }

Value nearest_positions(Value coordinates, std::string_view rounding) {
  if (rounding == "ceil") return apply(Op::Ceil, {coordinates});
  const Value below = round_down(coordinates);
  if (rounding == "floor") return below;
  // A scale such as 6 / 20 is inexact in float32, so a coordinate that just misses a tie is one.
  constexpr double kSlack = 1e-6;
  const double threshold = rounding == "round_prefer_floor" ? kSlack : -kSlack;
  return where(less(threshold, coordinates - below - 0.5), below + 1, below);
}

/// Whether sampling the nearest elements just repeats each `scale` times.
bool repeats_elements(float scale, std::string_view coordinates, std::string_view rounding) {
  if (scale < 1 || scale > kMaxElements || scale != std::floor(scale)) return false;
  if (coordinates == "asymmetric") {
    return rounding == "floor" || (rounding == "round_prefer_floor" && scale == 2);
  }
  if (coordinates == "tf_half_pixel_for_nn") return rounding == "floor";
  return coordinates.find("half_pixel") != std::string_view::npos && rounding.starts_with("round");
}

Value resize_nearest(Value x, const ResizedAxis& axis, const Method& method) {
  const std::optional<float> scale = axis.scale.known;
  const std::string_view rounding = method.rounding.empty() ? "floor" : method.rounding;
  if (scale && repeats_elements(*scale, method.coordinates, rounding) &&
      axis.to == axis.from * static_cast<int64_t>(*scale)) {
    Shape shape = x.shape();
    shape[axis.axis] = axis.to;
    Indices indices = axes_of(shape);
    indices[axis.axis] = indices[axis.axis] / static_cast<int64_t>(*scale);
    return view(x, shape, indices);
  }
  const Value coordinates = coordinates_of(x.graph(), axis, method);
  const Value positions = nearest_positions(coordinates, rounding);
  if (!method.rounding.empty()) return sample(x, axis, positions);
  const Value shrinks = less(axis.scale.in(x.graph()), 1);
  return sample(x, axis, where(shrinks, nearest_positions(coordinates, "ceil"), positions));
}

/// The filter's weight at a distance from the coordinate: a triangle, or Keys's cubic.
Value filter_weight(Value d, const Method& method) {
  if (method.mode == "linear") return maximum(1 - d, 0);
  const double a = method.cubic_coefficient;
  const Value near = (d * (a + 2) - (a + 3)) * d * d + 1;
  const Value far = (((d - 5) * d + 8) * d - 4) * a;
  return where(less_equal(d, 1), near, where(less(d, 2), far, 0));
}

Value interpolate(const Node& node, Value x, const ResizedAxis& axis, const Method& method) {
  // Antialiasing widens the filter by as much as the axis shrinks.
  const Value scale = axis.scale.in(x.graph());
  const Value narrowing = where(less(0, real_size(x.graph(), axis.to)), minimum(scale, 1), 1);
  const double reach = method.mode == "linear" ? 1 : 2;
  const Sym radius = method.antialiases ? whole_extent(node, apply(Op::Ceil, {reach / narrowing}))
                                        : static_cast<int64_t>(reach);
  const Shape table{radius * 2, axis.to};
  const Value offsets =
      generate(x.graph(), table, Expr::index(Sym::axis(0, table[0]) + 1 - radius));
  const Value coordinates = coordinates_of(x.graph(), axis, method);
  const Value positions = round_down(coordinates) + cast(offsets, DType::F32);

  Value distances = cast(abs(positions - coordinates), x.dtype());
  if (method.antialiases) distances = distances * cast(narrowing, x.dtype());
  Value weights = filter_weight(distances, method);
  if (method.excludes_outside) weights = where(is_inside(positions, axis), weights, 0);
  if (method.excludes_outside || method.antialiases) {
    weights = weights / reduce(Op::Add, weights, {0}, true);
  }
  const Value samples = sample(x, axis, positions);
  const auto lined_up = [&](Value y) {
    return view(y, samples.shape(), axes_of(table, axis.axis));
  };
  Value terms = samples * lined_up(weights);
  if (!axis.scale.known || axis.scale.known == 1) {
    // If the axis turns out to be untouched, a neighbour's weight of 0 must not spread its NaN.
    const Value own = where(equal(lined_up(offsets), 0), samples, 0);
    terms = where(is_untouched(x.graph(), axis), own, terms);
  }
  return reduce(Op::Add, terms, {axis.axis}, false);
}

Value resample(const Node& node, std::vector<ResizedAxis> axes, const Method& method) {
  const Value input = node.input(0);
  std::erase_if(axes, [](const ResizedAxis& axis) {
    return axis.from == axis.to && axis.scale.known == 1 && axis.crop_start.known == 0 &&
           axis.crop_end.known == 1;
  });
  Shape shape = input.shape();
  for (const ResizedAxis& axis : axes) shape[axis.axis] = axis.to;
  require_within_limit(node.graph(), shape);
  if (is_empty(shape)) return zeros(input.graph(), input.dtype(), shape);

  const bool nearest = method.mode == "nearest";
  const bool rounds = !nearest && !is_float(input.dtype());
  Value x = rounds ? cast(input, size_of(input.dtype()) <= 2 ? DType::F32 : DType::F64) : input;
  for (const ResizedAxis& axis : axes) {
    x = nearest ? resize_nearest(x, axis, method) : interpolate(node, x, axis, method);
  }
  if (method.crops()) {
    for (const ResizedAxis& axis : axes) {
      const Value inside = is_inside(coordinates_of(x.graph(), axis, method), axis);
      x = where(along_axis(inside, axis.axis, x.rank()), x, method.extrapolation);
    }
  }
  return rounds ? cast(apply(Op::Round, {x}), input.dtype()) : x;
}

Value upsample(const Node& node) {
  if (node.opset() > 10) fail("it is replaced by Resize after opset 10");
  const std::vector<int> axes = identity_order(node.input(0).rank());
  std::vector<Real> scales;
  if (node.opset() < 9) {
    for (const float scale : node.reals("scales")) scales.push_back({scale});
  } else {
    scales = reals_of(node, 1, "scales", axes.size());
  }
  return resample(node, scaled_axes(node, axes, scales), method_of(node));
}

Value resize(const Node& node) {
  if (node.opset() < 11) return upsample(node);
  const Method method = method_of(node);
  return resample(node, resized_axes(node, method), method);
}

}  // namespace

Family resize_operators() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace ferrule::onnx
