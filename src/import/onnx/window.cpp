#include "import/onnx/window.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace ferrule::onnx {
namespace {

Extents checked(Extents values, std::string_view name, size_t length, int64_t least) {
  require_length(values.size(), length, name);
  for (const int64_t value : values) {
    if (value < least || value > kMaxWindowValue) {
      fail("'{}' is [{}], but each must be from {} to {}", name, fmt::join(values, ", "), least,
           kMaxWindowValue);
    }
  }
  return values;
}

/// Some exporters write an empty list for the default, which is `least` on every axis.
Extents list_attribute(const Node& node, std::string_view name, size_t length, int64_t least) {
  Extents values = node.integers(name, {});
  return values.empty() ? Extents(length, least) : checked(std::move(values), name, length, least);
}

struct Geometry {
  Geometry(const Node& node, Value x, const Extents& kernel) : rank(x.rank() - 2) {
    require_rank_at_least(x, 3, "input");
    if (rank > kMaxSpatialAxes) {
      reject("it has {} spatial axes, but the limit is {}", rank, kMaxSpatialAxes);
    }
    taps = checked(kernel, "kernel_shape", rank, 1);
    strides = list_attribute(node, "strides", rank, 1);
    dilations = list_attribute(node, "dilations", rank, 1);
    pads = list_attribute(node, "pads", 2 * rank, 0);
    auto_pad = node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
    if (auto_pad != "NOTSET" && std::ranges::max(pads) > 0) {
      fail("it has both 'pads' and the 'auto_pad' {}", auto_pad);
    }
  }

  int64_t span(int axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  bool pads_to_same() const { return auto_pad.starts_with("SAME"); }
  /// The part of an automatic padding that goes at the start.
  Sym share_before(const Sym& total) const {
    return auto_pad == "SAME_UPPER" ? total / 2 : ceil_div(total, 2);
  }

  int rank;
  Extents taps;
  Extents strides;
  Extents dilations;
  Extents pads;
  std::string_view auto_pad;
};

}  // namespace

Value with_fixed_taps(const Node& node, Value weights, Value x) {
  require_rank_at_least(x, 3, "input");
  require_rank(weights, x.rank(), "weights");
  const Shape taps(weights.shape().begin() + 2, weights.shape().end());
  if (!node.has("kernel_shape")) {
    if (!is_static(taps))
      reject("its kernel {} is free, so it needs 'kernel_shape'", to_string(taps));
    return weights;
  }
  const Extents stated = node.integers("kernel_shape");
  return conform(weights, joined({weights.extent(0), weights.extent(1)}, shape_of(stated)),
                 fmt::format("'kernel_shape' is [{}], but the weights have shape {}",
                             fmt::join(stated, ", "), to_string(weights.shape())));
}

Extents taps_of(Value weights) {
  return extents_of({weights.shape().begin() + 2, weights.shape().end()});
}

Window sliding_window(const Node& node, Value x, const Extents& taps, bool ceil_mode) {
  const Geometry geometry(node, x, taps);
  Window window;
  for (int i = 0; i < geometry.rank; ++i) {
    const Sym& extent = x.extent(i + 2);
    const int64_t stride = geometry.strides[i];
    Sym before = geometry.pads[i];
    Sym after = geometry.pads[i + geometry.rank];
    Sym outputs;
    if (geometry.pads_to_same()) {
      outputs = ceil_div(extent, stride);
      const Sym total = max((outputs - 1) * stride + geometry.span(i) - extent, 0);
      before = geometry.share_before(total);
      after = total - before;
    } else {
      const Sym travel = extent + before + after - geometry.span(i);
      // `ceil_mode` keeps a window that overhangs, unless it would start in the end padding.
      const Sym overhang = min(stride - 1, geometry.span(i) - after - 1);
      outputs = (ceil_mode ? travel + overhang : travel) / stride + 1;
      require(node.graph(), {outputs, outputs - min(extent, 1)},
              fmt::format(
                  "the window spans {} along axis {}, but the input has only {} with its padding",
                  geometry.span(i), i + 2, extent + before + after));
    }
    window.axes.push_back({outputs, taps[i], stride, geometry.dilations[i], before});
    window.end_padding.push_back(after);
  }
  return window;
}

std::vector<WindowAxis> transposed_window(const Node& node, Value x, const Extents& taps) {
  const Geometry geometry(node, x, taps);
  const Extents extra = list_attribute(node, "output_padding", geometry.rank, 0);
  Extents requested = node.integers("output_shape", {});
  // Older exporters include the batch and the channels.
  if (requested.size() == x.rank()) requested.erase(requested.begin(), requested.begin() + 2);
  if (!requested.empty()) checked(requested, "output_shape", geometry.rank, 1);

  std::vector<WindowAxis> window;
  for (int i = 0; i < geometry.rank; ++i) {
    const Sym& extent = x.extent(i + 2);
    const int64_t stride = geometry.strides[i];
    const Sym full = (extent - 1) * stride + geometry.span(i) + extra[i];
    Sym before = geometry.pads[i];
    Sym outputs = full - before - geometry.pads[i + geometry.rank];
    if (!requested.empty() || geometry.pads_to_same()) {
      outputs = requested.empty() ? extent * stride : requested[i];
      before = geometry.share_before(max(full - outputs, 0));
    }
    require(node.graph(), {outputs},
            fmt::format("its padding is larger than its output along axis {}", i + 2));
    window.push_back({outputs, taps[i], stride, geometry.dilations[i], before});
  }
  return window;
}

}  // namespace ferrule::onnx
