// The kinds of attention in com.microsoft, as ONNX Runtime computes them on a CPU.
#include "import/onnx/operators/microsoft_attention.hpp"

#include <limits>

#include "graph/layers.hpp"
#include "graph/sequential.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/heads.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Refuses an attribute unless it is absent or 0.
void require_off(const Node& node, std::string_view name) {
  if (node.integer(name, 0) != 0)
    reject("the attribute '{}' is not supported unless it is 0", name);
}

/// A scale of 0 stands for the usual one.
std::optional<float> scale_of(const Node& node) {
  const float scale = node.real("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Value positions(Value model, const Sym& count, int axis) {
  return along_axis(iota(model.graph(), {count}, 0), axis, 4);
}

Value with_bias(const Node& node, int position, Value scores) {
  if (!node.has_input(position)) return scores;
  require_broadcastable(node.input(position), scores.shape(), "attention_bias");
  return scores + broadcast_to(node.input(position), scores.shape());
}

/// Where a mask of ends, or of ends and then starts, lets a key through.
Value within_bounds(Value bounds, Value scores) {
  const Sym& batch = scores.extent(0);
  const Sym has_starts = is_positive(bounds.extent(0) - batch);
  require_equal(scores.graph(), bounds.shape(), {batch * (has_starts + 1)},
                fmt::format("its mask has shape {}, but must have one or two bounds for each of {}",
                            to_string(bounds.shape()), batch));
  const auto from = [&](const Sym& first) {
    return along_axis(slice(bounds, 0, first, batch), 0, 4);
  };
  const Value key = positions(scores, scores.extent(3), 3);
  const Value starts = from(batch * has_starts) * size_like(key, has_starts);
  return apply(Op::And, less_equal(starts, key), less(key, from(0)));
}

Value with_mask(const Node& node, int position, Value scores) {
  const float penalty = node.real("mask_filter_value", -10000);
  if (!node.has_input(position)) return scores;
  const Value mask = cast(node.integer_input(position), DType::I64);
  if (mask.rank() < 1 || mask.rank() > 3)
    reject("a mask of shape {} is not supported: it must have rank 1, 2 or 3",
           to_string(mask.shape()));
  Shape shape = mask.shape();
  shape.insert(shape.begin() + 1, 4 - mask.rank(), 1);
  const Value is_open =
      mask.rank() == 1 ? within_bounds(mask, scores) : less(0, reshape(mask, shape));
  require_broadcastable(is_open, scores.shape(), "mask");
  return scores + broadcast_to(where(is_open, 0, scalar_like(scores, penalty)), scores.shape());
}

/// What Attention and MultiHeadAttention do once they have their heads. `past` keys precede the
/// queries.
Value attend(const Node& node, Value queries, Value keys, Value values, const Sym& past,
             int mask_position, std::optional<int> bias_position) {
  keys = shaped_as(keys, with_extent(queries.shape(), 2, keys.extent(2)), "keys");
  values = shaped_as(values, with_extent(keys.shape(), 3, values.extent(3)), "values");
  Value scores = with_mask(node, mask_position, scores_of(queries, keys, scale_of(node)));
  if (bias_position) scores = with_bias(node, *bias_position, scores);
  if (node.flag("unidirectional")) {
    // A lone query sees every key.
    const Value ahead =
        positions(scores, keys.extent(2), 3) - positions(scores, queries.extent(2), 2);
    const Sym reach = past + (1 - is_positive(queries.extent(2) - 1)) * keys.extent(2);
    scores = where(less_equal(ahead, size_like(ahead, reach)), scores, -kInfinity);
  }
  return merge_heads(mix(softmax(scores, {3}), values));
}

/// Three parts of the last axis, of these widths.
Values three_parts(Value x, const Shape& widths, std::string_view role) {
  const int axis = x.rank() - 1;
  require(x.graph(), widths, fmt::format("the widths {} must not be negative", to_string(widths)));
  x = shaped_as(x, with_extent(x.shape(), axis, widths[0] + widths[1] + widths[2]), role);
  return {slice(x, axis, 0, widths[0]), slice(x, axis, widths[0], widths[1]),
          slice(x, axis, widths[0] + widths[1], widths[2])};
}

Outputs attention(const Node& node) {
  require_rank(node.float_input(0), 3, "input");
  require_rank(node.input(1), 2, "weights");
  Value projected = matmul(node.input(0), node.input(1));
  if (node.has_input(2))
    projected = projected + shaped_as(node.input(2), {projected.extent(2)}, "bias");
  return packed_attention(node, projected, 3, 4, 5);
}

/// The queries, keys and values of MultiHeadAttention, however they are packed.
Values unpack_heads(const Node& node) {
  const int64_t heads = node.integer("num_heads");
  const auto unpack = [&](Value packed, int count, std::string_view role) {
    packed = shaped_as(packed, with_extent(with_extent(packed.shape(), 2, heads), 3, count), role);
    Values parts;
    for (int i = 0; i < count; ++i) parts.push_back(transpose(row(packed, 3, i), {0, 2, 1, 3}));
    return parts;
  };
  const Value query = node.float_input(0);
  if (query.rank() == 5) return unpack(query, 3, "query");
  const Values first{split_heads(query, heads, "query")};
  if (node.input(1).rank() == 5) return joined(first, unpack(node.input(1), 2, "key"));
  if (node.input(1).rank() == 3) {
    return joined(first, {split_heads(node.input(1), heads, "key"),
                          split_heads(node.input(2), heads, "value")});
  }
  require_rank(node.input(1), 4, "key");
  require_rank(node.input(2), 4, "value");
  return joined(first, {node.input(1), node.input(2)});
}

Outputs multi_head_attention(const Node& node) {
  Values parts = unpack_heads(node);
  if (node.has_input(3)) {
    Shape widths;
    for (const Value part : parts) widths.push_back(part.extent(1) * part.extent(3));
    require_rank(node.input(3), 1, "bias");
    const Values biases = three_parts(node.input(3), widths, "bias");
    // Keys and values that come with their heads apart are a cache, and have had their biases.
    const bool is_cached = node.has_input(1) && node.input(1).rank() == 4;
    for (int i = 0; i < (is_cached ? 1 : 3); ++i)
      parts[i] = parts[i] + reshape(biases[i], {parts[i].extent(1), 1, parts[i].extent(3)});
  }
  if (node.has_input(6) != node.has_input(7)) reject("past_key and past_value must come together");
  const Value keys = after_past(node, 6, "past_key", parts[1]);
  const Value values = after_past(node, 7, "past_value", parts[2]);
  const Sym past = keys.extent(2) - parts[1].extent(2);
  return std::vector{attend(node, parts[0], keys, values, past, 4, 5), keys, values};
}

/// `x`, rotated by the rows at `places`, [batch, steps], of the tables in two operands.
Value rotate_at(const Node& node, Value x, Value places, int first_table, const Sym& pairs,
                bool interleaved) {
  const auto rows = [&](int position, std::string_view role) {
    const Value table = node.float_input(position);
    require_rank(table, 2, role);
    require(node.graph(), {table.extent(1) - pairs},
            fmt::format("its {} of shape {} has fewer than {} columns", role,
                        to_string(table.shape()), pairs));
    // A negative place would count from the end, so it becomes one that the gather refuses.
    const Value checked = where(less(places, 0), size_like(places, table.extent(0)), places);
    return reshape(take(slice(table, 1, 0, pairs), checked, 0),
                   {places.extent(0), 1, places.extent(1), pairs});
  };
  return rotate(x, rows(first_table, "cos_cache"), rows(first_table + 1, "sin_cache"), interleaved);
}

Value rotary_embedding(const Node& node) {
  require_off(node, "is_packed_batching");
  if (node.real("scale", 1) != 1) reject("the attribute 'scale' is not supported unless it is 1");
  const Value input = node.float_input(0);
  require_rank_at_least(input, 3, "input");
  require_rank(node.input(2), 2, "cos_cache");
  Sym heads = node.integer("num_heads", 0);
  if (heads == 0 && input.rank() == 3)
    heads = input.extent(2) / max(node.input(2).extent(1) * 2, 1);
  if (!heads.is_constant()) reject("its hidden size is free, so it needs 'num_heads'");
  const Value x = input.rank() == 4 ? input : split_heads(input, heads.value(), "input");

  // One position is that of the first step.
  Value places = cast(node.integer_input(1), DType::I64);
  places = places.rank() < 2
               ? cast(node.scalar_input(1), DType::I64) + iota(node.graph(), {1, x.extent(2)}, 1)
               : shaped_as(places, {x.extent(0), x.extent(2)}, "position_ids");
  const Value y =
      rotate_at(node, x, places, 2, rotated_pairs(x, node.integer("rotary_embedding_dim", 0)),
                node.flag("interleaved"));
  return input.rank() == 4 ? y : shaped_as(merge_heads(y), input.shape(), "result");
}

/// Its cache has room for the longest sequence of the batch, and each has a length of its own.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const Node& node) : node_(node) {
    for (const auto* name : {"qk_output", "sliding_window_cache"}) require_off(node, name);
    for (const auto* name : {"k_quant_type", "v_quant_type"}) node.choice(name, {"NONE"});
    if (node.has_input(3) != node.has_input(4))
      reject("past_key and past_value must come together");
    read_heads();
    const Sym& batch = queries_.extent(0);
    const Sym& steps = queries_.extent(2);
    const Sym total = node.known_size(6, "total_sequence_length");
    if (node.has_input(3)) require_rank(node.input(3), 4, "past_key");
    require(node.graph(), {total - steps},
            fmt::format("its total_sequence_length is less than its {} queries", steps));
    capacity_ = name_size(node.graph(), "capacity",
                          max(total, node.has_input(3) ? node.input(3).extent(2) : 0));
    lengths_ = cast(reshape(node.integer_input(5), {batch, 1, 1, 1}), DType::I64) + 1;
    // The first prompt may be padded, and starts at 0 whatever its length.
    past_ =
        (lengths_ - size_like(lengths_, steps)) * size_like(lengths_, is_positive(total - steps));
    const Value fits =
        apply(Op::And, less_equal(0, past_), less_equal(lengths_, size_like(lengths_, capacity_)));
    require_true(node, fits, "its seqlens_k do not fit its queries and its cache");
    places_ = past_ + positions(queries_, steps, 2);
  }

  Values build() const {
    const Value keys = cached(3, "past_key", rotated(keys_));
    const Value values = cached(4, "past_value", values_);
    Value scores = scores_of(rotated(queries_), keys, scale_of(node_));
    if (const float cap = node_.real("softcap", 0); cap > 0) scores = tanh(scores / cap) * cap;
    if (node_.has_input(10)) scores = scores + attention_bias(scores.shape());
    const Value weights = weights_of(where(is_visible(), scores, -kInfinity));
    return {merge_heads(mix(weights, values)), keys, values};
  }

 private:
  void read_heads() {
    const int64_t heads = node_.integer("num_heads");
    const int64_t shared = node_.integer("kv_num_heads");
    if (node_.has_input(1)) {
      queries_ = split_heads(node_.float_input(0), heads, "query");
      const Shape shape = with_extent(queries_.shape(), 1, shared);
      keys_ = shaped_as(split_heads(node_.input(1), shared, "key"), shape, "key");
      values_ = shaped_as(split_heads(node_.input(2), shared, "value"), shape, "value");
      return;
    }
    if (std::min(heads, shared) < 1 || std::max(heads, shared) > kMaxElements)
      reject("it cannot have {} heads of queries and {} of keys", heads, shared);
    const Value all = split_heads(node_.float_input(0), heads + shared * 2, "query");
    queries_ = slice(all, 1, 0, heads);
    keys_ = slice(all, 1, heads, shared);
    values_ = slice(all, 1, heads + shared, shared);
  }

  Value rotated(Value x) const {
    const bool interleaved = node_.flag("rotary_interleaved");
    if (!node_.flag("do_rotary")) return x;
    const Shape shape{x.extent(0), x.extent(2)};
    const Value places = node_.has_input(9)
                             ? shaped_as(node_.integer_input(9), shape, "position_ids")
                             : reshape(places_, shape);
    require_rank(node_.input(7), 2, "cos_cache");
    return rotate_at(node_, x, places, 7, rotated_pairs(x, node_.input(7).extent(1) * 2),
                     interleaved);
  }

  /// Cut or padded with zeros along `axis`, to the cache's capacity.
  Value stretched(Value x, int axis) const {
    return cut_or_pad(x, with_extent(x.shape(), axis, capacity_));
  }

  /// Each sequence's past, its fresh steps, and zeros.
  Value cached(int position, std::string_view role, Value fresh) const {
    const Value step = positions(fresh, capacity_, 2) - past_;
    const Value kept = clamp(step, 0, size_like(step, fresh.extent(2) - 1));
    const Shape shape = with_extent(fresh.shape(), 2, capacity_);
    const Value cache =
        where(equal(step, kept), take_along(fresh, broadcast_to(kept, shape), 2), 0);
    if (!node_.has_input(position)) return cache;
    const Value past =
        shaped_as(node_.input(position), with_extent(shape, 2, node_.input(3).extent(2)), role);
    return where(less(step, 0), stretched(past, 2), cache);
  }

  Value attention_bias(const Shape& shape) const {
    require_rank(node_.input(10), 4, "attention_bias");
    const Value bias = stretched(node_.input(10), 3);
    require_broadcastable(bias, shape, "attention_bias");
    return broadcast_to(bias, shape);
  }

  Value is_visible() const {
    const Value key = positions(queries_, capacity_, 3);
    const Value exists = less(key, lengths_);
    const int64_t window = node_.integer("local_window_size", -1);
    if (!node_.flag("causal", true)) {
      if (window != -1) reject("a local window needs causal attention");
      return exists;
    }
    const Value visible = apply(Op::And, exists, less_equal(key, places_));
    if (window < 0) return visible;
    // A query that is padding has the window of the last real one.
    const Value age = minimum(places_, lengths_ - 1) - key;
    return apply(Op::And, visible, less(age, static_cast<double>(window)));
  }

  /// A sink is one more score, whose weight goes to no value.
  Value weights_of(Value scores) const {
    const bool is_smooth = node_.integer("smooth_softmax", 0) == 1;
    if (!is_smooth && !node_.has_input(11)) return softmax(scores, {3});
    const Value sink = node_.has_input(11) ? per_channel(node_.input(11), scores, "head_sink")
                                           : scalar_like(scores, 0);
    const Value top = maximum(reduce(Op::Max, scores, {3}, true), sink);
    const Value powers = exp(scores - top);
    return powers / (reduce(Op::Add, powers, {3}, true) + exp(sink - top));
  }

  const Node& node_;
  Value queries_, keys_, values_;
  Sym capacity_;
  Value lengths_;  // [batch, 1, 1, 1], with the fresh steps.
  Value past_;     // The same without them.
  Value places_;   // [batch, 1, steps, 1]: where the fresh steps go.
};

Outputs group_query_attention(const Node& node) { return GroupQueryAttention(node).build(); }

}  // namespace

Outputs packed_attention(const Node& node, Value projected, int mask_position, int past_position,
                         std::optional<int> bias_position) {
  for (const auto* name : {"do_rotary", "past_present_share_buffer"}) require_off(node, name);
  node.ignore({"rotary_embedding_dim"});
  require_rank(projected, 3, "projection");
  Shape widths = shape_of(node.integers("qkv_hidden_sizes", {}));
  if (widths.empty()) widths.assign(3, projected.extent(2) / 3);
  require_length(widths.size(), 3, "qkv_hidden_sizes");
  Values parts = three_parts(projected, widths, "projection");
  for (Value& part : parts) part = split_heads(part, node.integer("num_heads"), "projection");

  // The state has the keys and the values in one tensor.
  Sym past = 0;
  Value present;
  if (node.has_input(past_position) || node.wants_output(1))
    present = concat({with_axis(parts[1], 0), with_axis(parts[2], 0)}, 0);
  if (node.has_input(past_position)) {
    const Value state = node.input(past_position);
    require_rank(state, 5, "past");
    past = state.extent(3);
    present = concat({shaped_as(state, with_extent(present.shape(), 3, past), "past"), present}, 3);
    parts = {parts[0], row(present, 0, 0), row(present, 0, 1)};
  }
  const Value y = attend(node, parts[0], parts[1], parts[2], past, mask_position, bias_position);
  return node.wants_output(1) ? std::vector{y, present} : std::vector{y};
}

Family microsoft_attention_operators() {
  return {
      {"com.microsoft.Attention", attention},
      {"com.microsoft.GroupQueryAttention", group_query_attention},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
      {"com.microsoft.RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace ferrule::onnx
