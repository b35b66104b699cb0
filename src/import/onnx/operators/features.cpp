// The numeric features of classical machine learning.
#include <algorithm>
#include <cmath>

#include "graph/sequential.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// Past any real n-gram, and its gaps.
constexpr int64_t kMaxGramSpan = 64;

template <class T>
Value vector_of(const Node& node, const std::vector<T>& values) {
  return constant(node.graph(), Array::of(values));
}

Value features_of(const Node& node) {
  require_rank_at_least(node.input(0), 1, "input");
  return node.input(0);
}

/// An attribute with one value, or with one for each feature.
Value for_each_feature(const Node& node, Value values, std::string_view name) {
  require_broadcastable(values, features_of(node).shape(), name);
  return values;
}

Value extract_features(const Node& node) {
  Value x = features_of(node);
  if (x.rank() == 1) x = reshape(x, {1, x.extent(0)});
  const Value indices = node.integer_input(1);
  return take(x, flattened(indices), x.rank() - 1);
}

Value binarize(const Node& node) {
  const Value x = node.input(0);
  const Value exact = is_float(x.dtype()) ? x : cast(x, DType::F64);
  return cast(less(node.real("threshold", 0), exact), x.dtype());
}

Value scale(const Node& node) {
  const auto values = [&](std::string_view name) {
    return for_each_feature(node, vector_of(node, node.reals(name)), name);
  };
  return (cast(node.input(0), DType::F32) - values("offset")) * values("scale");
}

Value impute(const Node& node) {
  const Value x = node.input(0);
  node.ignore({"replaced_value_float", "replaced_value_int64"});  // The type chooses one.
  const Value values = is_float(x.dtype()) ? vector_of(node, node.reals("imputed_value_floats"))
                                           : vector_of(node, node.integers("imputed_value_int64s"));
  const Scalar missing = is_float(x.dtype())
                             ? Scalar::real(x.dtype(), node.real("replaced_value_float", 0))
                             : Scalar::integer(x.dtype(), node.integer("replaced_value_int64", 0));
  const Value is_missing = std::isnan(missing.as_real())
                               ? apply(Op::Not, {equal(x, x)})
                               : equal(x, generate(node.graph(), {}, missing));
  return where(is_missing, for_each_feature(node, cast(values, x.dtype()), "imputed values"), x);
}

/// How often each of `grams`, which is [count, length], occurs in each row of `text` with its
/// tokens `step` apart.
Value occurrences(Value text, Value grams, int64_t step) {
  const Sym& length = grams.extent(1);
  const Shape shape{text.extent(0), 1, max(text.extent(1) - (length - 1) * step, 0), length};
  const Indices i = axes_of(shape);
  const Value agrees = equal(view(text, shape, {i[0], i[2] + i[3] * step}),
                             reshape(grams, {grams.extent(0), 1, length}));
  return reduce(Op::Add, reduce(Op::Min, cast(agrees, DType::F32), {3}, false), {2}, false);
}

/// [rows, n-grams in the pool]
Value count_grams(const Node& node, Value text) {
  const int64_t shortest = node.integer("min_gram_length");
  const int64_t longest = node.integer("max_gram_length");
  const int64_t skips = node.integer("max_skip_count");
  if (skips < 0 || skips > kMaxGramSpan)
    reject("'max_skip_count' must be from 0 to {}, not {}", kMaxGramSpan, skips);
  const Value pool = vector_of(node, node.integers("pool_int64s"));
  const Extents starts = joined(node.integers("ngram_counts"), {pool.extent(0).value()});
  if (starts.size() > kMaxGramSpan + 1)
    reject("n-grams longer than {} are not supported", kMaxGramSpan);

  Values counts;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const int64_t first = starts[length - 1];
    if (first < 0 || !std::ranges::is_sorted(starts) || (starts[length] - first) % length != 0)
      reject("'ngram_counts' does not divide the pool into whole {}-grams", length);
    const int64_t count = (starts[length] - first) / length;
    const Value grams = reshape(slice(pool, 0, first, count * length), {count, length});
    Value found = zeros(node.graph(), DType::F32, {text.extent(0), count});
    if (length >= shortest && length <= longest) {
      for (int64_t skip = 0; skip <= (length > 1 ? skips : 0); ++skip)
        found = found + occurrences(text, grams, skip + 1);
    }
    counts.push_back(found);
  }
  return concat(counts, 1);
}

Value vectorize(const Node& node) {
  if (node.has("pool_strings")) reject("the element type string is not supported");
  const Value x = cast(node.integer_input(0), DType::I64);
  const Value text = x.rank() == 1 ? reshape(x, {1, x.extent(0)}) : x;
  require_rank(text, 2, "input");
  const Value counts = count_grams(node, text);
  const Extents places = node.integers("ngram_indexes");
  require_length(places.size(), counts.extent(1).value(), "ngram_indexes");
  if (places.empty() || std::ranges::min(places) < 0 || std::ranges::max(places) >= kMaxElements)
    reject("'ngram_indexes' must hold places in its output");

  const Shape shape{text.extent(0), std::ranges::max(places) + 1};
  const std::string_view mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  Value scores = mode == "IDF" ? minimum(counts, 1) : counts;
  if (node.has("weights")) {
    const Value weights =
        with_length(vector_of(node, node.reals("weights")), places.size(), "weights");
    if (mode != "TF") scores = scores * weights;
  }
  const Value y =
      put_along(zeros(node.graph(), DType::F32, shape),
                broadcast_to(vector_of(node, places), scores.shape()), scores, 1, Op::Add);
  return x.rank() == 1 ? row(y, 0, 0) : y;
}

}  // namespace

Family feature_operators() {
  return {
      {"TfIdfVectorizer", vectorize},     {"ai.onnx.ml.ArrayFeatureExtractor", extract_features},
      {"ai.onnx.ml.Binarizer", binarize}, {"ai.onnx.ml.Imputer", impute},
      {"ai.onnx.ml.Scaler", scale},
  };
}

}  // namespace ferrule::onnx
