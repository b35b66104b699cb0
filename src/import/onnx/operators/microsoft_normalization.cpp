// The normalisations of com.microsoft, most of which add their operands up first.
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/standardize.hpp"

namespace ferrule::onnx {
namespace {

/// An operand with an element for each index of the last axis of `x`.
Value along_last(const Node& node, int position, std::string_view role, Value x) {
  return shaped_as(node.input(position), {x.shape().back()}, role);
}

Value with_optional(const Node& node, int position, std::string_view role, Value x) {
  return node.has_input(position) ? x + along_last(node, position, role, x) : x;
}

float epsilon_of(const Node& node) { return node.real("epsilon", 1e-12F); }

/// The simplified form is an RMS norm, and has no beta.
auto skip_normalization(bool is_simplified) {
  return [=](const Node& node) {
    const Value x = node.float_input(0);
    require_rank_at_least(x, 1, "input");
    require_broadcastable(node.input(1), x.shape(), "skip");
    const Value sum = with_optional(node, is_simplified ? 3 : 4, "bias",
                                    x + broadcast_to(node.input(1), x.shape()));
    const Standardized parts =
        (is_simplified ? scale_by_rms : standardize)(sum, {x.rank() - 1}, epsilon_of(node));
    const Value y = parts.values * along_last(node, 2, "gamma", x);
    return std::vector{is_simplified ? y : with_optional(node, 3, "beta", y), parts.mean,
                       parts.inverse_deviation, sum};
  };
}

Outputs embed_and_normalize(const Node& node) {
  Graph& graph = node.graph();
  node.ignore({"mask_index_type"});  // It only says whether anything reads that output.
  const Value words = node.integer_input(0);
  require_rank(words, 2, "input_ids");
  const auto embed = [&](int position, std::string_view role, Value ids) {
    const Value table = node.float_input(position);
    require_rank(table, 2, role);
    require_broadcastable(ids, words.shape(), "ids");
    return take(shaped_as(table, {table.extent(0), node.input(2).extent(1)}, role), ids, 0);
  };
  const Value places =
      node.has_input(8) ? node.integer_input(8) : iota(graph, {words.extent(1)}, 0);
  Value sum = embed(2, "word_embedding", words);
  sum = sum + embed(3, "position_embedding", places);
  if (node.has_input(1)) sum = sum + embed(4, "segment_embedding", node.integer_input(1));
  const Value y =
      standardize(sum, {2}, epsilon_of(node)).values * along_last(node, 5, "gamma", sum);

  const Value mask = node.has_input(7) ? shaped_as(node.integer_input(7), words.shape(), "mask")
                                       : zeros(graph, DType::I32, words.shape());
  return std::vector{y + along_last(node, 6, "beta", sum),
                     reduce(Op::Add, cast(equal(mask, 1), DType::I32), {1}, false), sum};
}

/// The order of axes that puts the channels second.
std::vector<int> image_order(const Node& node) {
  require_rank(node.float_input(0), 4, "input");
  return node.flag("channels_last", true) ? std::vector{0, 3, 1, 2} : identity_order(4);
}

Value normalize_groups(const Node& node, Value x) {
  Value y = reshape(standardize_groups(x, node.integer("groups"), node.real("epsilon", 1e-5F)),
                    x.shape());
  y = y * per_channel(node.input(1), x, "gamma") + per_channel(node.input(2), x, "beta");
  return transpose(node.flag("activation") ? y * logistic(y) : y, inverse_order(image_order(node)));
}

Value group_normalization(const Node& node) {
  return normalize_groups(node, transpose(node.input(0), image_order(node)));
}

Outputs skip_group_normalization(const Node& node) {
  const std::vector<int> order = image_order(node);
  Value sum = transpose(node.input(0), order);
  Value skip = node.input(3);
  skip = skip.rank() == 2 ? reshape(skip, joined(skip.shape(), {1, 1})) : transpose(skip, order);
  require_broadcastable(skip, sum.shape(), "skip");
  sum = sum + broadcast_to(skip, sum.shape());
  if (node.has_input(4)) sum = sum + per_channel(node.input(4), sum, "bias");
  return std::vector{normalize_groups(node, sum), transpose(sum, inverse_order(order))};
}

}  // namespace

Family microsoft_normalization_operators() {
  return {
      {"com.microsoft.EmbedLayerNormalization", embed_and_normalize},
      {"com.microsoft.GroupNorm", group_normalization},
      {"com.microsoft.SkipGroupNorm", skip_group_normalization},
      {"com.microsoft.SkipLayerNormalization", skip_normalization(false)},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalization(true)},
  };
}

}  // namespace ferrule::onnx
