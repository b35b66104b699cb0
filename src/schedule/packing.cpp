#include "schedule/packing.hpp"

#include <algorithm>

#include "graph/evaluate.hpp"

namespace ferrule {
namespace {

/// The one matrix that does to the first axes together what each does to its own.
Matrix kronecker_product(const std::vector<Matrix>& matrices) {
  Matrix result{{1}};
  for (const Matrix& matrix : matrices) {
    Matrix wider;
    for (const std::vector<double>& outer : result) {
      for (const std::vector<double>& inner : matrix) {
        std::vector<double>& row = wider.emplace_back();
        for (const double a : outer) {
          for (const double b : inner) row.push_back(a * b);
        }
      }
    }
    result = std::move(wider);
  }
  return result;
}

/// Each element is summed in double precision, and rounded once.
Array multiply(const std::vector<Matrix>& matrices, const Array& source) {
  Extents shape = source.shape();
  for (size_t axis = 0; axis < matrices.size(); ++axis) shape[axis] = std::ssize(matrices[axis]);
  Array result(source.dtype(), shape);
  const Matrix matrix = kronecker_product(matrices);
  const size_t length = result.size() / matrix.size();
  std::vector<double> sums(length);
  auto next = result.elements<float>().begin();
  for (const std::vector<double>& row : matrix) {
    std::ranges::fill(sums, 0);
    for (size_t column = 0; column < row.size(); ++column) {
      const double scale = row[column];
      const std::span terms = source.elements<float>().subspan(column * length, length);
      for (size_t i = 0; scale != 0 && i < length; ++i) sums[i] += scale * terms[i];
    }
    next =
        std::ranges::transform(sums, next, [](double sum) { return static_cast<float>(sum); }).out;
  }
  return result;
}

}  // namespace

void add_packing(std::vector<PackedWeight>& packed_weights, int buffer, int source,
                 PackingStep step) {
  const auto earlier = std::ranges::find(packed_weights, source, &PackedWeight::buffer);
  PackedWeight packed = earlier != packed_weights.end() ? *earlier : PackedWeight{0, source};
  packed.buffer = buffer;
  packed.steps.push_back(std::move(step));
  packed_weights.push_back(std::move(packed));
}

Array pack(Array source, const std::vector<PackingStep>& steps) {
  for (const PackingStep& step : steps) {
    source = evaluate({step.view, {0}, {source.dtype(), shape_of(step.shape)}}, {&source, 1});
    if (!step.matrices.empty()) source = multiply(step.matrices, source);
  }
  return source;
}

}  // namespace ferrule
