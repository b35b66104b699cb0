#include "graph/layers.hpp"

#include <utility>

#include "graph/sizes.hpp"

namespace ferrule {
namespace {

/// Puts `stride - 1` zeros between the elements along `axis`.
Value spread(Value x, int axis, int64_t stride) {
  Shape shape = x.shape();
  shape[axis] *= stride;
  Indices indices = axes_of(shape);
  const Sym position = indices[axis];
  indices[axis] = position / stride;
  return view(x, shape, {indices, {-(position % stride)}}, Scalar::integer(x.dtype(), 0));
}

/// A transposed convolution as ordinary ones, with each axis's stride or its dilation equal to 1.
///
/// Write `output + padding` as `block * stride + phase`. Only the taps `phase`, `phase + stride`...
/// reach that output, from the inputs `block`, `block - 1`..., so the phases are further filters of
/// a convolution over blocks. The first `taps % stride` phases have one more tap than the others,
/// and get a convolution of their own so that no weight is a filler.
class SubPixelConvolution {
 public:
  SubPixelConvolution(Value x, Value weights, std::vector<WindowAxis> window, int64_t groups)
      : x_(x), weights_(weights), window_(std::move(window)), groups_(groups) {}

  Value build() {
    const Sym& filters = weights_.extent(1);
    Shape shape{x_.extent(0), filters * groups_};
    for (const WindowAxis& axis : window_) shape.push_back(axis.outputs);
    if (is_empty(shape)) return zeros(x_.graph(), x_.dtype(), shape);

    const Indices axes = axes_of(shape);
    Indices front{axes[0], axes[1] / filters};
    Indices back{axes[1] % filters};
    for (size_t i = 0; i < window_.size(); ++i) {
      const Sym position = axes[i + 2] + window_[i].padding % window_[i].stride;
      front.push_back(position % window_[i].stride);
      back.push_back(position / window_[i].stride);
    }
    return view(convolve_phases({}), shape, joined(front, back));
  }

 private:
  /// A run of phases along one axis that have the same number of taps.
  struct Phases {
    int64_t first;
    int64_t count;
    int64_t taps;
  };

  /// The result is [batch, group, phases..., filter in the group, blocks...]. It has the `chosen`
  /// phases of the first axes, and all those of the others.
  Value convolve_phases(const std::vector<Phases>& chosen) const {
    if (chosen.size() == window_.size()) return convolve_chosen(chosen);
    const int64_t taps = window_[chosen.size()].taps.value();
    const int64_t stride = window_[chosen.size()].stride;
    const int64_t longer = taps % stride;
    std::vector<Value> parts;
    for (const Phases& run :
         {Phases{0, longer, taps / stride + 1}, Phases{longer, stride - longer, taps / stride}}) {
      if (run.count > 0) parts.push_back(convolve_phases(joined(chosen, {run})));
    }
    return concat(parts, static_cast<int>(chosen.size()) + 2);
  }

  Value convolve_chosen(const std::vector<Phases>& chosen) const {
    const Sym depth = weights_.extent(0) / groups_;
    Shape filters{groups_};
    Shape taps;
    Shape blocks;
    std::vector<WindowAxis> window;
    for (size_t i = 0; i < window_.size(); ++i) {
      const WindowAxis& axis = window_[i];
      filters.emplace_back(chosen[i].count);
      taps.emplace_back(chosen[i].taps);
      blocks.push_back(ceil_div(axis.outputs + axis.padding % axis.stride, axis.stride));
      window.push_back({blocks.back(), taps.back(), 1, axis.dilation,
                        (taps.back() - 1) * axis.dilation - axis.padding / axis.stride});
    }
    filters.push_back(weights_.extent(1));
    const Shape result = joined(joined({x_.extent(0)}, filters), blocks);
    if (is_empty(taps)) return zeros(x_.graph(), x_.dtype(), result);

    const Shape shape = joined({product(filters), depth}, taps);
    const Indices axes = axes_of(shape);
    const Indices filter = unflatten(axes[0], filters);
    Indices indices{filter.front() * depth + axes[1], filter.back()};
    for (size_t i = 0; i < window_.size(); ++i) {
      indices.push_back((taps[i] - 1 - axes[i + 2]) * window_[i].stride + chosen[i].first +
                        filter[i + 1]);
    }
    return reshape(convolve(x_, view(weights_, shape, indices), window, groups_), result);
  }

  Value x_;
  Value weights_;
  std::vector<WindowAxis> window_;
  int64_t groups_;
};

}  // namespace

Value size_like(Value model, const Sym& size) {
  return size_scalar(model.graph(), size, model.dtype());
}

Value mean(Value x, const std::vector<int>& axes, bool keep) {
  const Value sum = reduce(Op::Add, x, axes, keep);
  return sum / size_like(x, product(select_items(x.shape(), axes)));
}

Value softmax(Value x, const std::vector<int>& axes) {
  const Value powers = exp(x - reduce(Op::Max, x, axes, true));
  return powers / reduce(Op::Add, powers, axes, true);
}

Value log_softmax(Value x, const std::vector<int>& axes) {
  const Value shifted = x - reduce(Op::Max, x, axes, true);
  return shifted - log(reduce(Op::Add, exp(shifted), axes, true));
}

Value attains(Value x, Value extreme) {
  return map({x, extreme}, [](std::span<const Expr> pair) {
    return apply(Op::Or, {equal(pair[0], pair[1]), apply(Op::Not, {equal(pair[0], pair[0])})});
  });
}

Value index_of_extreme(Op op, Value x, int axis, bool keep, Tie tie) {
  const Value hits = attains(x, reduce(op, x, {axis}, true));
  require(x.graph(), {x.extent(axis) - 1},
          fmt::format("axis {} is empty, so it has no index", axis));
  const Value indices = iota(x.graph(), x.shape(), axis);
  if (tie == Tie::Last) return reduce(Op::Max, where(hits, indices, 0), {axis}, keep);
  return reduce(Op::Min, where(hits, indices, size_like(indices, x.extent(axis) - 1)), {axis},
                keep);
}

Value convolve_transposed(Value x, Value weights, const std::vector<WindowAxis>& window,
                          int64_t groups) {
  FERRULE_ASSERT(x.rank() == window.size() + 2 && weights.rank() == x.rank());
  x = conform(x, with_extent(x.shape(), 1, weights.extent(0)),
              fmt::format("the input has {} channels but the weights expect {}", x.extent(1),
                          weights.extent(0)));
  require(x.graph(), {groups < 1 ? -1 : -(x.extent(1) % groups)},
          fmt::format("{} channels cannot be split into {} groups", x.extent(1), groups));
  std::vector<WindowAxis> adjusted = window;
  for (int i = 0; i < std::ssize(window); ++i) {
    if (window[i].dilation > 1 && window[i].stride > 1) {
      x = spread(x, i + 2, std::exchange(adjusted[i].stride, 1));
    }
  }
  return SubPixelConvolution(x, weights, adjusted, groups).build();
}

}  // namespace ferrule
