// Normalisations.
#include "graph/layers.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/standardize.hpp"
#include "import/onnx/tensors.hpp"

namespace ferrule::onnx {
namespace {

float epsilon_of(const Node& node) { return node.real("epsilon", 1e-5F); }

/// Statistics are computed in the wider of this type and the input's, and returned in this one.
DType stash_type(const Node& node) {
  const DType dtype = to_dtype(node.integer("stash_type", 1));
  if (!is_float(dtype)) reject("the attribute 'stash_type' must be a float type, not {}", dtype);
  return dtype;
}

Value stashed_input(const Node& node) {
  const Value x = node.float_input(0);
  return stash_type(node) == DType::F64 ? cast(x, DType::F64) : x;
}

bool is_training(const Node& node) {
  if (node.opset() < 7) node.ignore({"is_test"});  // As in ONNX Runtime.
  // Before opset 14, asking for the updated statistics is what selects training.
  return node.opset() < 14 ? node.wants_output(1) : node.flag("training_mode");
}

Outputs batch_normalization(const Node& node) {
  const Value x = node.float_input(0);
  require_rank_at_least(x, 1, "input");
  // A parameter covers the channels, or with `spatial` off all the axes after the batch.
  Shape covered(x.shape().begin() + 1, x.shape().end());
  if (node.opset() >= 9 || node.flag("spatial", true)) covered.resize(1, 1);
  const auto parameter = [&](int position, std::string_view role) {
    const Value value = node.float_input(position);
    return conform(cast(value, x.dtype()), covered,
                   fmt::format("its {} has shape {}, but the input needs {}", role,
                               to_string(value.shape()), to_string(covered)));
  };
  const Value gain = parameter(1, "scale");
  const Value bias = parameter(2, "bias");
  const Value running_mean = parameter(3, "mean");
  const Value running_variance = parameter(4, "variance");
  const double momentum = node.real("momentum", 0.9F);
  Shape lined_up = covered;
  lined_up.resize(x.rank() - 1, 1);
  const auto normalize = [&](Value average, Value variance) {
    const Value scale = gain / sqrt(variance + epsilon_of(node));
    const Value shift = bias - average * scale;
    return x * reshape(scale, lined_up) + reshape(shift, lined_up);
  };
  if (!is_training(node)) return normalize(running_mean, running_variance);

  const int after = std::min(x.rank(), 1 + static_cast<int>(covered.size()));
  const Standardized batch = standardize(x, joined({0}, axes_from(after, x.rank())), 0);
  const Value average = reshape(batch.mean, covered);
  const Value variance = reshape(batch.variance, covered);
  const auto updated = [&](Value running, Value fresh, int position) {
    return cast(running * momentum + fresh * (1 - momentum), node.input(position).dtype());
  };
  return std::vector{normalize(average, variance), updated(running_mean, average, 3),
                     updated(running_variance, variance, 4)};
}

/// Applies operands 1 and 2 along the channels.
Value scale_and_shift(const Node& node, Value x) {
  const Value scaled = x * per_channel(node.input(1), x, "scale");
  return scaled + per_channel(node.input(2), x, "bias");
}

Value instance_normalization(const Node& node) {
  const Value x = node.float_input(0);
  require_rank_at_least(x, 2, "input");
  return scale_and_shift(node, standardize(x, axes_from(2, x.rank()), epsilon_of(node)).values);
}

Value group_normalization(const Node& node) {
  const Value x = stashed_input(node);
  const Value grouped = cast(standardize_groups(x, node.integer("num_groups"), epsilon_of(node)),
                             node.input(0).dtype());
  // Before opset 21 the scale and the bias have an element for each group, not each channel.
  if (node.opset() < 21) return reshape(scale_and_shift(node, grouped), x.shape());
  return scale_and_shift(node, reshape(grouped, x.shape()));
}

std::vector<int> trailing_axes(const Node& node) {
  const int rank = node.input(0).rank();
  return axes_from(resolve_axis(node.integer("axis", -1), rank), rank);
}

Outputs layer_normalization(const Node& node) {
  const Value x = node.float_input(0);
  const Standardized parts =
      standardize(stashed_input(node), trailing_axes(node), epsilon_of(node));
  require_broadcastable(node.input(1), x.shape(), "scale");
  Value y = cast(parts.values, x.dtype()) * node.input(1);
  if (node.has_input(2)) {
    require_broadcastable(node.input(2), x.shape(), "bias");
    y = y + node.input(2);
  }
  return std::vector{y, cast(parts.mean, stash_type(node)),
                     cast(parts.inverse_deviation, stash_type(node))};
}

Outputs rms_normalization(const Node& node) {
  const Value x = stashed_input(node);
  const Value scale = node.float_input(1);
  require_broadcastable(scale, x.shape(), "scale");
  const Standardized parts = scale_by_rms(x, trailing_axes(node), epsilon_of(node));
  return std::vector{cast(parts.values, scale.dtype()) * scale,
                     cast(parts.inverse_deviation, stash_type(node))};
}

Value mean_variance_normalization(const Node& node) {
  const Value x = node.float_input(0);
  std::vector<int> axes = resolve_axes(node.integers("axes", {0, 2, 3}), x.rank());
  if (axes.empty()) axes = axes_from(0, x.rank());
  const Value centred = x - mean(x, axes, true);
  return centred / (sqrt(mean(centred * centred, axes, true)) + node.real("epsilon", 1e-9F));
}

Value lp_normalization(const Node& node) {
  const Value x = node.float_input(0);
  const std::vector<int> axes{resolve_axis(node.integer("axis", -1), x.rank())};
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) reject("the attribute 'p' must be 1 or 2, not {}", p);
  const Value norm =
      p == 1 ? reduce(Op::Add, abs(x), axes, true) : sqrt(reduce(Op::Add, x * x, axes, true));
  return where(equal(norm, 0), 0, x / norm);
}

Value local_response_normalization(const Node& node) {
  const Value x = node.float_input(0);
  require_rank_at_least(x, 2, "input");
  const int64_t size = node.integer("size");
  if (size < 1) reject("the attribute 'size' must be positive, not {}", size);
  // A window longer than this already covers every channel from every channel.
  const Sym taps = min(size, x.extent(1) * 2 + 1);
  Indices indices = axes_of(x.shape());
  indices[1] += Sym::axis(x.rank(), taps) - (taps - 1) / 2;
  const Value sums =
      reduce(x * x, x.shape(), {Op::Add, {taps}, Access::bounded(indices, x.shape())});
  const double alpha = node.real("alpha", 1e-4F) / static_cast<double>(size);
  return x / pow(sums * alpha + node.real("bias", 1), node.real("beta", 0.75F));
}

}  // namespace

Family normalization_operators() {
  return {
      {"BatchNormalization", batch_normalization},
      {"GroupNormalization", group_normalization},
      {"InstanceNormalization", instance_normalization},
      {"LRN", local_response_normalization},
      {"LayerNormalization", layer_normalization},
      {"LpNormalization", lp_normalization},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"RMSNormalization", rms_normalization},
      {"SimplifiedLayerNormalization", rms_normalization},  // ONNX Runtime puts it in this domain.
  };
}

}  // namespace ferrule::onnx
