// Pooling regions of interest. Every bin gets as many taps as the largest one needs.
#include "graph/layers.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/taps.hpp"

namespace ferrule::onnx {
namespace {

Value floor(Value x) { return apply(Op::Floor, {x}); }
Value ceil(Value x) { return apply(Op::Ceil, {x}); }

Value image_of(const Node& node) {
  require_rank(node.float_input(0), 4, "input");
  return node.input(0);
}

/// [regions, `columns`], with the type of the image.
Value regions_of(const Node& node, int columns) {
  const Value regions = cast(node.float_input(1), node.input(0).dtype());
  require_rank(regions, 2, "rois");
  return shaped_as(regions, {regions.extent(0), columns}, "rois");
}

/// As [regions, 1, 1, 1].
Value column(Value regions, int position) { return along_axis(row(regions, 1, position), 0, 4); }

int64_t checked_bins(int64_t count) {
  if (count < 1) reject("its output's height and width must be positive, not {}", count);
  return count;
}

/// The greatest of some counts, and at least 1.
Sym most_of(const Node& node, Value counts) {
  const Value most = reduce(Op::Max, cast(counts, DType::I64), axes_from(0, counts.rank()), false);
  return extent_from(node, maximum(most, 1), "samples", "one of its regions is too large");
}

Value checked_images(const Node& node, Value images) {
  require_true(node, less_equal(0, images), "the index of a region's image must not be negative");
  return images;
}

Value roi_align(const Node& node) {
  const Value x = image_of(node);
  const Value regions = regions_of(node, 4) * node.real("spatial_scale", 1);
  const Value images = shaped_as(node.integer_input(2), {regions.extent(0)}, "batch_indices");
  const bool averages = node.choice("mode", {"avg", "max"}) == "avg";
  const bool is_centred = (node.opset() >= 16 || node.has("coordinate_transformation_mode")) &&
                          node.choice("coordinate_transformation_mode",
                                      {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const int64_t ratio = node.integer("sampling_ratio", 0);
  if (ratio < 0) reject("the attribute 'sampling_ratio' must not be negative, but is {}", ratio);
  const Shape shape{regions.extent(0), x.extent(1), checked_bins(node.integer("output_height", 1)),
                    checked_bins(node.integer("output_width", 1))};

  std::vector<Taps> axes;
  for (const int axis : {2, 3}) {
    const Value start = column(regions, 3 - axis) - (is_centred ? 0.5 : 0);
    const Value size = column(regions, 5 - axis) - (is_centred ? 0.5 : 0) - start;
    const Value bin = (is_centred ? size : maximum(size, 1)) / size_like(x, shape[axis]);
    const Value count = ratio > 0 ? size_like(x, ratio) : ceil(bin);
    const Sym most = ratio > 0 ? ratio : most_of(node, count);
    require_within_limit(node.graph(), joined(shape, {most}));

    // A spare sample repeats the last, which a maximum allows and a mean gives no weight.
    const Value number = steps_like(x, most);
    const Value samples = before_taps(count);
    const Value position =
        before_taps(start + along_axis(steps_like(x, shape[axis]), axis, 4) * bin) +
        (minimum(number, samples - 1) + 0.5) * before_taps(bin) / samples;
    const Value extent = size_like(x, x.extent(axis));
    const Value counts = apply(Op::And, equal(position, clamp(position, -1, extent)),
                               less(averages ? number : scalar_like(x, 0), samples));
    const Taps taps = linear_taps(where(counts, clamp(position, 0, extent - 1), -2));
    const auto flat = [&](Value pairs) {
      return reshape(pairs,
                     joined(Shape{pairs.shape().begin(), pairs.shape().end() - 2}, {most * 2}));
    };
    const Value weights = flat(taps.weights);
    axes.push_back({flat(taps.places), averages ? weights / maximum(samples, 1) : weights});
  }
  return read_taps(averages ? Op::Add : Op::Max, x, checked_images(node, images), shape, axes);
}

Value max_roi_pool(const Node& node) {
  const Value x = image_of(node);
  const Value regions = regions_of(node, 5);
  const Extents bins = node.integers("pooled_shape");
  require_length(bins.size(), 2, "pooled_shape");
  const Shape shape{regions.extent(0), x.extent(1), checked_bins(bins[0]), checked_bins(bins[1])};
  const auto corner = [&](int position) {
    const Value scaled = column(regions, position) * node.real("spatial_scale", 1);
    return where(less(scaled, 0), ceil(scaled - 0.5), floor(scaled + 0.5));
  };

  std::vector<Taps> axes;
  for (const int axis : {2, 3}) {
    const Value start = corner(4 - axis);
    const Value bin = maximum(corner(6 - axis) - start + 1, 1) / size_like(x, shape[axis]);
    const Value number = along_axis(steps_like(x, shape[axis]), axis, 4);
    const Value first = maximum(floor(number * bin) + start, 0);
    const Value end = minimum(ceil((number + 1) * bin) + start, size_like(x, x.extent(axis)));
    const Value places = minimum(before_taps(first) + steps_like(x, most_of(node, end - first)),
                                 before_taps(end - 1));
    // An empty bin lies outside the image, and so gives zero.
    axes.push_back(
        {where(before_taps(less(first, end)), places, -1), before_taps(scalar_like(x, 1))});
  }
  return read_taps(Op::Max, x, checked_images(node, cast(row(regions, 1, 0), DType::I64)), shape,
                   axes);
}

}  // namespace

Family region_operators() { return {{"MaxRoiPool", max_roi_pool}, {"RoiAlign", roi_align}}; }

}  // namespace ferrule::onnx
