#include "import/onnx/standardize.hpp"

#include "graph/layers.hpp"
#include "import/onnx/node.hpp"

namespace ferrule::onnx {

Standardized scale_by_rms(Value x, const std::vector<int>& axes, float epsilon) {
  const Value variance = mean(x * x, axes, true);
  const Value inverse = 1 / sqrt(variance + epsilon);
  return {x * inverse, zeros(x.graph(), x.dtype(), inverse.shape()), variance, inverse};
}

Standardized standardize(Value x, const std::vector<int>& axes, float epsilon) {
  const Value average = mean(x, axes, true);
  Standardized result = scale_by_rms(x - average, axes, epsilon);
  result.mean = average;
  return result;
}

Value standardize_groups(Value x, int64_t groups, float epsilon) {
  require_rank_at_least(x, 2, "input");
  Shape shape = x.shape();
  shape[1] =
      even_share(x.graph(), x.extent(1), groups,
                 fmt::format("{} channels cannot be split into {} groups", x.extent(1), groups));
  shape.insert(shape.begin() + 1, groups);
  return standardize(reshape(x, shape), axes_from(2, x.rank() + 1), epsilon).values;
}

}  // namespace ferrule::onnx
