// Resampling images. Positions are rounded as LiteRT rounds them: in float32, or for int8 with ten
// fraction bits.
#include <array>
#include <bit>

#include "import/tflite/operators.hpp"

namespace ferrule::tflite {
namespace {

constexpr int kOne = 1 << 10;

/// One spatial axis of a resize. Its tensors are vectors, with an element for each output.
struct Resampling {
  Graph& graph;
  int axis;
  Sym from;
  Sym to;
  bool aligns_corners;
  bool has_half_pixels;

  Value number(const Sym& size, DType dtype) const { return size_scalar(graph, size, dtype); }
  Value outputs(DType dtype) const { return cast(iota(graph, {to}, 0), dtype); }
  /// What each extent loses when the centres of the corners align.
  Sym inset() const { return aligns_corners ? is_positive(to - 1) : 0; }

  /// Where each output's corner or centre lies in the input.
  Value positions() const {
    const Value step = number(from - inset(), DType::F32) / number(to - inset(), DType::F32);
    return (outputs(DType::F32) + (has_half_pixels ? 0.5 : 0)) * step;
  }

  Value fixed_positions() const {
    const Sym intervals = max(to - inset(), 1);
    const Value step = number(((from - inset()) * kOne + intervals / 2) / intervals, DType::I32);
    const Value corners = outputs(DType::I32) * step;
    return has_half_pixels ? corners + step / 2 - kOne * 0.5 : corners;
  }

  Value inside(Value indices) const {
    return clamp(cast(indices, DType::I32), 0, number(from - 1, DType::I32));
  }
};

template <class Options>
std::vector<Resampling> resamplings(const Node& node) {
  const auto& options = node.options<Options>();
  const Value x = node.input(0);
  require_rank(x, 4, "input");
  const Shape size = node.extents(1, "size", 2);
  require(node.graph(), {x.extent(1) - 1, x.extent(2) - 1}, "an empty image cannot be resized");
  require_within_limit(node.graph(), {x.extent(0), size[0], size[1], x.extent(3)});
  std::vector<Resampling> axes;
  for (const int axis : {1, 2}) {
    axes.push_back({node.graph(), axis, x.extent(axis), size[axis - 1], options.align_corners(),
                    options.half_pixel_centers()});
  }
  return axes;
}

Value nearest_along(Value x, const Resampling& axis) {
  // A step that is the reciprocal of a power of two is exact, so no table is needed.
  const Sym factor = axis.from == 0 ? 0 : axis.to / axis.from;
  if (!axis.aligns_corners && factor.is_constant() && axis.to == axis.from * factor &&
      std::has_single_bit(static_cast<uint64_t>(factor.value()))) {
    const Shape shape = with_extent(x.shape(), axis.axis, axis.to);
    Indices indices = axes_of(shape);
    indices[axis.axis] = indices[axis.axis] / factor;
    return view(x, shape, indices);
  }
  const Value positions = axis.positions();
  return take(x, axis.inside(axis.aligns_corners ? nearest_integer(positions) : positions),
              axis.axis);
}

Value resize_nearest(const Node& node) {
  Value x = node.input(0);
  for (const Resampling& axis : resamplings<schema::ResizeNearestNeighborOptions>(node))
    x = nearest_along(x, axis);
  return x;
}

/// The two neighbours of each output along an axis, and their weights, ready to be broadcast.
struct Neighbours {
  Neighbours(const Resampling& resampling, bool is_fixed) : axis(resampling.axis) {
    const int one = is_fixed ? kOne : 1;
    Value positions;
    if (is_fixed) {
      positions = resampling.fixed_positions();
      indices = {resampling.inside(positions / kOne),
                 resampling.inside((positions + (kOne - 1)) / kOne)};
    } else {
      positions = resampling.positions() - (resampling.has_half_pixels ? 0.5 : 0);
      indices = {resampling.inside(positions), resampling.inside(apply(Op::Ceil, {positions}))};
    }
    const Value past = positions - cast(indices[0], positions.dtype()) * one;
    weights = {along_axis(one - past, axis, 4), along_axis(past, axis, 4)};
  }

  Value pick(Value x, int side) const { return take(x, indices.at(side), axis); }
  Value blend(Value x) const {
    const DType dtype = weights[0].dtype();
    return cast(pick(x, 0), dtype) * weights[0] + cast(pick(x, 1), dtype) * weights[1];
  }

  int axis;
  std::array<Value, 2> indices;
  std::array<Value, 2> weights;
};

Value resize_bilinear(const Node& node) {
  const std::vector<Resampling> axes = resamplings<schema::ResizeBilinearOptions>(node);
  if (axes[0].aligns_corners && axes[0].has_half_pixels)
    fail("it has both 'align_corners' and 'half_pixel_centers'");
  const Value x = node.input(0, {DType::F32, DType::I8, DType::U8});
  const Neighbours rows(axes[0], x.dtype() == DType::I8);
  const Neighbours columns(axes[1], x.dtype() == DType::I8);
  if (x.dtype() == DType::U8) {
    // Rounding to a byte shows the order of these floats' operations.
    const auto corner = [&](int row, int column) {
      return cast(columns.pick(rows.pick(x, row), column), DType::F32) * rows.weights.at(row) *
             columns.weights.at(column);
    };
    return cast(corner(0, 0) + corner(1, 0) + corner(0, 1) + corner(1, 1) + 0.5, DType::U8);
  }
  const Value blended = rows.blend(columns.blend(x));
  if (x.dtype() == DType::F32) return blended;
  return map({blended}, [](std::span<const Expr> at) {
    return cast(shift_rounding(at[0], int32(20)), DType::I8);
  });
}

}  // namespace

Family resize_operators() {
  return {
      {"RESIZE_BILINEAR", resize_bilinear},
      {"RESIZE_NEAREST_NEIGHBOR", resize_nearest},
  };
}

}  // namespace ferrule::tflite
