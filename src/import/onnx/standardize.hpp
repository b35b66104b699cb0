// The statistics that normalisations share.
#pragma once

#include <vector>

#include "graph/builder.hpp"

namespace ferrule::onnx {

/// The statistics keep the rank of the values.
struct Standardized {
  Value values;
  Value mean;
  Value variance;
  Value inverse_deviation;
};

Standardized standardize(Value x, const std::vector<int>& axes, float epsilon);
/// The same about a mean of zero.
Standardized scale_by_rms(Value x, const std::vector<int>& axes, float epsilon);

/// `x` is [batch, channels, more...], and the result is [batch, groups, channels of one, more...].
Value standardize_groups(Value x, int64_t groups, float epsilon);

}  // namespace ferrule::onnx
