// What the kinds of attention have in common. Queries, keys and values are [batch, heads, steps,
// depth], and scores are [batch, heads, queries, keys].
#pragma once

#include <optional>
#include <string_view>

#include "import/onnx/node.hpp"

namespace ferrule::onnx {

/// From [batch, steps, hidden].
Value split_heads(Value x, int64_t count, std::string_view role);
/// The inverse.
Value merge_heads(Value x);

/// Keys or values, after those of the cache in operand `position` if there is one.
Value after_past(const Node& node, int position, std::string_view role, Value fresh);

/// Each query's product with each key, times `scale` or else over the root of the depth. Query
/// heads may share a head of keys.
Value scores_of(Value queries, Value keys, std::optional<float> scale);
/// The sums of the values, by those weights.
Value mix(Value weights, Value values);

/// How many of the first elements of a head are rotated, in pairs. 0 stands for all.
Sym rotated_pairs(Value x, const Sym& rotated);
/// `x`, with its pairs rotated by tables of [batch, 1, steps, pairs].
Value rotate(Value x, Value cosine, Value sine, bool interleaved);

}  // namespace ferrule::onnx
