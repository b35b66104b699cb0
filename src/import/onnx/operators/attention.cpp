// Attention and rotary position embeddings.
#include <limits>

#include "graph/layers.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/heads.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/tensors.hpp"

namespace ferrule::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// An operand as [batch, heads, steps, depth], which may have come as [batch, steps, hidden].
Value with_heads(const Node& node, int position, std::string_view role, std::string_view heads) {
  const Value x = node.float_input(position);
  if (x.rank() == 4) {
    const int64_t count = node.integer(heads, 0);
    if (count == 0) return x;
    return conform(x, with_extent(x.shape(), 1, count),
                   fmt::format("its {} has shape {}, but '{}' is {}", role, to_string(x.shape()),
                               heads, count));
  }
  if (x.rank() != 3) fail("its {} must have rank 3 or 4, not shape {}", role, to_string(x.shape()));
  return split_heads(x, node.integer(heads), role);
}

/// A result of [batch, heads, steps, depth], laid out as the first operand is.
Value like_first_operand(const Node& node, Value y) {
  return node.input(0).rank() == 4 ? y : merge_heads(y);
}

Value with_mask(const Node& node, Value scores) {
  Value mask = node.input(3);
  const bool is_logical = mask.dtype() == DType::Bool;
  if (!is_logical) mask = cast(mask, scores.dtype());
  if (node.opset() >= 24 && mask.rank() > 0) {
    const Sym lack = scores.extent(3) - mask.shape().back();
    require(node.graph(), {lack},
            fmt::format("its attn_mask of shape {} is longer than the {} keys",
                        to_string(mask.shape()), scores.extent(3)));
    const Shape none(mask.rank());
    mask = pad(mask, none, with_extent(none, mask.rank() - 1, lack), Scalar::lowest(mask.dtype()));
  }
  require_broadcastable(mask, scores.shape(), "attn_mask");
  mask = broadcast_to(mask, scores.shape());
  return is_logical ? where(mask, scores, -kInfinity) : scores + mask;
}

/// Leaves out the keys that are padding, or too far from a query. `past` keys precede the queries.
Value within_reach(const Node& node, Value scores, const Sym& past) {
  const Value key = iota(node.graph(), {scores.extent(3)}, 0);
  Value offset = size_like(key, past);
  if (node.has_input(6)) {
    if (node.has_input(4)) reject("it has both a past_key and a nonpad_kv_seqlen");
    const Value lengths = along_axis(
        shaped_as(cast(node.integer_input(6), DType::I64), {scores.extent(0)}, "nonpad_kv_seqlen"),
        0, 4);
    scores = where(less(key, lengths), scores, -kInfinity);
    offset = lengths - size_like(key, scores.extent(2));
  }
  const Value ahead = key - (iota(node.graph(), {scores.extent(2), 1}, 0) + offset);
  const auto limit = [&](Value gap, int64_t most) {
    if (most < -1) reject("a window size must be -1 or more, not {}", most);
    if (most >= 0) scores = where(less_equal(gap, static_cast<double>(most)), scores, -kInfinity);
  };
  limit(-ahead, node.integer("left_window_size", -1));
  limit(ahead, node.integer("right_window_size", -1));
  if (node.flag("is_causal")) limit(ahead, 0);
  return scores;
}

/// Softmax, except that a query with no keys gets zeros. Any other has a sum of at least 1.
Value weights_of(Value scores) {
  const double lowest = scores.dtype() == DType::F32 ? std::numeric_limits<float>::lowest()
                                                     : std::numeric_limits<double>::lowest();
  const Value powers = exp(scores - maximum(reduce(Op::Max, scores, {3}, true), lowest));
  return powers / maximum(reduce(Op::Add, powers, {3}, true), 1);
}

/// Which scores the last output has: the products, the capped, the masked or the weights. Opsets 23
/// and 24 were published with the mask as step 1 and the cap as step 2, and later reversed in
/// place.
int64_t shown_stage(const Node& node, bool is_capped, bool is_masked) {
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) reject("'qk_matmul_output_mode' must be from 0 to 3, not {}", stage);
  if (node.opset() > 24 || !node.wants_output(3) || stage == 0 || stage == 3) return stage;
  if (is_capped && is_masked) return stage;
  return 2;  // After whichever of the two it has.
}

Outputs attention(const Node& node) {
  const Value queries = with_heads(node, 0, "query", "q_num_heads");
  const Sym& batch = queries.extent(0);
  const Sym& depth = queries.extent(3);
  Value keys = with_heads(node, 1, "key", "kv_num_heads");
  keys = shaped_as(keys, {batch, keys.extent(1), keys.extent(2), depth}, "key");
  Value values = with_heads(node, 2, "value", "kv_num_heads");
  values = shaped_as(values, with_extent(keys.shape(), 3, values.extent(3)), "value");

  if (node.has_input(4) != node.has_input(5)) reject("past_key and past_value must come together");
  const Sym fresh = keys.extent(2);
  keys = after_past(node, 4, "past_key", keys);
  values = after_past(node, 5, "past_value", values);
  values = shaped_as(values, with_extent(values.shape(), 2, keys.extent(2)), "values");

  const Value products = scores_of(
      queries, keys, node.has("scale") ? std::optional(node.real("scale")) : std::nullopt);
  const float cap = node.real("softcap", 0);
  const Value capped = cap > 0 ? tanh(products / cap) * cap : products;
  const Value scores = within_reach(node, node.has_input(3) ? with_mask(node, capped) : capped,
                                    keys.extent(2) - fresh);
  // A narrower precision than the scores' own is only leave to round more.
  const bool widens =
      element_type_name(node.integer("softmax_precision", 0)) == name_of(DType::F64);
  const Value weights =
      cast(weights_of(widens ? cast(scores, DType::F64) : scores), scores.dtype());

  const int64_t stage = shown_stage(node, cap > 0, scores != capped);
  return std::vector{like_first_operand(node, mix(weights, values)), keys, values,
                     std::vector{products, capped, scores, weights}[stage]};
}

/// The cosines or the sines for `x`, as [batch, 1, steps, pairs].
Value rotation_table(const Node& node, int position, std::string_view role, Value x,
                     const Sym& pairs) {
  Value table = node.input(position);
  require_rank(table, node.has_input(3) ? 2 : 3, role);
  table = shaped_as(table, with_extent(table.shape(), table.rank() - 1, pairs), role);
  if (node.has_input(3)) {
    require_rank(node.integer_input(3), 2, "position_ids");
    table = take(table, node.input(3), 0);
  }
  const Shape shape{x.extent(0), x.extent(2), pairs};
  require_broadcastable(table, shape, node.has_input(3) ? "table of positions" : role);
  return reshape(broadcast_to(table, shape), {x.extent(0), 1, x.extent(2), pairs});
}

Value rotary_embedding(const Node& node) {
  const Value x = with_heads(node, 0, "input", "num_heads");
  const Sym pairs = rotated_pairs(x, node.integer("rotary_embedding_dim", 0));
  const Value cosine = rotation_table(node, 1, "cos_cache", x, pairs);
  const Value sine = rotation_table(node, 2, "sin_cache", x, pairs);
  const Value y = rotate(x, cosine, sine, node.flag("interleaved"));
  return shaped_as(like_first_operand(node, y), node.input(0).shape(), "result");
}

}  // namespace

Family attention_operators() {
  return {{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}};
}

}  // namespace ferrule::onnx
