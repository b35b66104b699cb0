// Fourier transforms, and the mel scale. The windows come from ONNX's own definitions.
#include "graph/fourier.hpp"
#include "graph/layers.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/tensors.hpp"

namespace ferrule::onnx {
namespace {

/// Operand 0, with a fixed last axis: of 1 for real numbers, and of 2 for complex ones.
Value signal_of(const Node& node) {
  const Value x = node.float_input(0);
  require_rank_at_least(x, 2, "input");
  const Sym parts = x.shape().back();
  return conform(
      x, with_extent(x.shape(), x.rank() - 1, node.decide(is_positive(parts - 1)) ? 2 : 1),
      fmt::format("the last extent of its input must be 1 or 2, not {}", spell_known({parts})));
}

Sym positive(const Node& node, const Sym& value, std::string_view role) {
  require(node.graph(), {value - 1, kMaxElements - value},
          fmt::format("its {} must be from 1 to {}", role, kMaxElements));
  return name_size(node.graph(), std::string(role), value);
}

/// Cut or padded with zeros, along the axis before the parts.
Value with_samples(Value x, const Sym& length) {
  const Shape shape = with_extent(x.shape(), x.rank() - 2, length);
  require_within_limit(x.graph(), shape);
  return cut_or_pad(x, shape);
}

/// The whole spectrum of a real signal, from its first half.
Value mirrored(Value half, const Sym& length) {
  const int axis = half.rank() - 2;
  half = with_samples(half, length / 2 + 1);
  return with_samples(
      concat({half, conjugate(slice(half, axis, (length - 1) / 2, (length - 1) / 2, -1))}, axis),
      length);
}

int transformed_axis(const Node& node, int rank) {
  int64_t stated = node.opset() < 20 ? node.integer("axis", 1) : -2;
  if (node.opset() >= 20 && node.has_input(2)) {
    const std::vector<int64_t> listed = node.known_integers(2, "axis");
    require_length(listed.size(), 1, "axis");
    stated = listed.front();
  }
  const int axis = resolve_axis(stated, rank);
  if (axis == rank - 1) fail("axis {} holds the real and imaginary parts", stated);
  return axis;
}

Value dft(const Node& node) {
  Value x = signal_of(node);
  const int axis = x.rank() - 2;
  std::vector<int> order = identity_order(x.rank());
  std::swap(order[transformed_axis(node, x.rank())], order[axis]);
  x = transpose(x, order);

  const bool is_inverse = node.flag("inverse");
  const bool is_one_sided = node.flag("onesided");
  const bool gives_reals = is_inverse && is_one_sided;
  if (is_one_sided && x.shape().back() != (is_inverse ? 2 : 1))
    fail("with 'onesided', its input must be {}", is_inverse ? "complex" : "real");
  const Sym natural = gives_reals ? (x.extent(axis) - 1) * 2 : x.extent(axis);
  const Sym length =
      positive(node, node.has_input(1) ? node.known_size(1, "dft_length") : natural, "length");
  x = gives_reals ? mirrored(x, length) : with_samples(x, length);
  if (!is_inverse) {
    const Sym bins = is_one_sided ? length / 2 + 1 : length;
    return transpose(fourier_transform(x, Direction::Forward, bins), order);
  }
  const Value y = fourier_transform(x, Direction::Inverse, length) / size_like(x, length);
  return transpose(gives_reals ? slice(y, axis + 1, 0, 1) : y, order);
}

Value short_time_transform(const Node& node) {
  const Value x = signal_of(node);
  require_rank(x, 3, "signal");
  const Sym step = positive(node, node.known_size(1, "frame_step"), "frame_step");
  if (node.has_input(2)) require_rank(node.input(2), 1, "window");
  const Sym natural = node.has_input(2) ? node.input(2).extent(0) : x.extent(1);
  const Sym length = positive(
      node, node.has_input(3) ? node.known_size(3, "frame_length") : natural, "frame_length");
  require(node.graph(), {x.extent(1) - length},
          fmt::format("its signal of shape {} is shorter than a frame", to_string(x.shape())));

  const Sym count = shortened(node.graph(), (x.extent(1) - length) / step + 1);
  const Shape shape{x.extent(0), count, length, x.extent(2)};
  require_within_limit(node.graph(), shape);
  const Indices i = axes_of(shape);
  Value frames = view(x, shape, {i[0], i[1] * step + i[2], i[3]});
  if (node.has_input(2))
    frames = frames * along_axis(shaped_as(node.input(2), {length}, "window"), 2, 4);
  const bool is_one_sided = node.flag("onesided", true);
  return fourier_transform(frames, Direction::Forward, is_one_sided ? length / 2 + 1 : length);
}

/// Triangles whose corners are bins, at equal steps of log(1 + hertz / 700).
Value mel_weights(const Node& node) {
  Graph& graph = node.graph();
  const Sym bands = positive(node, node.known_size(0, "num_mel_bins"), "num_mel_bins");
  const Sym length = positive(node, node.known_size(1, "dft_length"), "dft_length");
  require_within_limit(graph, {length, bands});
  const auto real = [&](int position) { return cast(node.scalar_input(position), DType::F64); };
  const auto count_to = [&](const Shape& shape) { return cast(iota(graph, shape, 0), DType::F64); };
  const Value low = log(real(3) / 700 + 1);
  const Value step = (log(real(4) / 700 + 1) - low) / size_like(low, bands + 2);
  const Value hertz = (exp(count_to({bands + 2}) * step + low) - 1) * 700;
  const Value corners = apply(Op::Floor, {hertz * size_like(low, length + 1) / real(2)});

  const Value left = slice(corners, 0, 0, bands);
  const Value peak = slice(corners, 0, 1, bands);
  const Value right = slice(corners, 0, 2, bands);
  const Value bin = count_to({length / 2 + 1, 1});
  const Value slope =
      where(less(bin, peak), (bin - left) / (peak - left), (right - bin) / (right - peak));
  return cast(where(equal(bin, peak), 1, maximum(slope, 0)),
              to_dtype(node.integer("output_datatype", 1)));
}

}  // namespace

Family signal_operators() {
  return {{"DFT", dft}, {"MelWeightMatrix", mel_weights}, {"STFT", short_time_transform}};
}

}  // namespace ferrule::onnx
