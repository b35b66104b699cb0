#include "schedule/micro/panels.hpp"

#include <algorithm>

#include "schedule/leaves.hpp"
#include "schedule/micro/staging.hpp"
#include "schedule/micro/tables.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::micro {
namespace {

using loops::Temp;

/// With fewer, unmixing a tile costs more than its words' second widening.
constexpr int64_t kLeastMixedTerms = 24;

/// `source` has a row of terms for each column of each matrix.
bool can_mix(std::span<const int8_t> source, int64_t columns, int64_t terms, Range left) {
  const long double most = std::max(-left.low, left.high);
  for (int64_t row = 0; row * terms < std::ssize(source); ++row) {
    if (row % columns % 2 == 0) continue;
    int64_t magnitude = 0;
    for (int64_t at = row * terms; at < (row + 1) * terms; ++at) {
      if (256 * source[at] + source[at - terms] < INT16_MIN) return false;
      magnitude += std::abs(source[at]);
    }
    if (256 * most * magnitude > INT32_MAX) return false;
  }
  return terms >= kLeastMixedTerms;
}

}  // namespace

Panels::Panels(Layer& layer, Core core, const Expr& weights, const Leaves& leaves, int tile_columns,
               Range left, const std::function<int64_t(int64_t)>& term_at)
    : group_size_(Staging::group_size(core)),
      together_(core == Core::Helium ? 1 : 2),
      columns_(leaves.column.highest() + 1),
      groups_(ceil_div(count_of(leaves.terms).value(), group_size_)) {
  Indices all = joined(joined(leaves.matrices, {leaves.column}), leaves.terms);
  std::erase(all, Sym(0));
  const Array table = tabulate(layer, cast(weights, DType::I8), all);
  const std::span<const int8_t> source = table.elements<int8_t>();
  const int64_t terms = count_of(leaves.terms).value();
  const int64_t matrices = count_of(leaves.matrices).value();
  mixes_ = together_ == 2 && can_mix(source, columns_, terms, left);

  const Array packed(Staging::type(core),
                     {matrices * ceil_div(columns_, together_) * groups_ * group_size_});
  int64_t next = 0;
  const auto add_group = [&](int64_t matrix, int64_t column, int64_t group) {
    for (int place = 0; place < group_size_; ++place) {
      const int64_t term = term_at(group * group_size_ + place);
      const auto at = [&](int64_t n) {
        return n < columns_ && term < terms ? source[(matrix * columns_ + n) * terms + term] : 0;
      };
      // Unmixed, the odd column must be the high byte itself.
      const int low = together_ == 2 && !mixes_ ? at(column) & 255 : at(column);
      set_element(
          packed, next++,
          Scalar::integer(packed.dtype(), together_ == 2 ? 256 * at(column + 1) + low : low));
    }
  };
  for (int64_t matrix = 0; matrix < matrices; ++matrix) {
    for (int64_t first = 0; first < columns_; first += tile_columns) {
      const int64_t end = std::min(first + tile_columns, columns_);
      for (int64_t group = 0; group < groups_; ++group) {
        for (int64_t column = first; column < end; column += together_)
          add_group(matrix, column, group);
      }
    }
  }
  buffer_ = layer.add_weights(packed);
}

Temp Panels::group(loops::Builder& builder, const Panel& panel, const Sym& group,
                   int column) const {
  const auto across = static_cast<int>(ceil_div(panel.columns, together_));
  const Sym start =
      (panel.matrix * ceil_div(columns_, together_) + panel.first / together_) * groups_ +
      group * across;
  const auto load = [&](int first, int count, DType dtype) {
    return builder.load(buffer_, (start + first) * group_size_, dtype, count * group_size_,
                        std::nullopt);
  };
  if (together_ == 1) return load(column, 1, DType::I8);
  // Two words come in one load, if there are the registers.
  const int word = column / 2;
  const int first = mixes_ ? word - word % 2 : word;
  const Temp words = load(first, mixes_ ? std::min(across - first, 2) : 1, DType::I16);
  const Temp own = builder.slice(words, (word - first) * group_size_, group_size_);
  return is_mixed(column) ? own : builder.widen(own, column % 2);
}

Temp Panels::unmix(loops::Builder& builder, Temp mixed, Temp even) {
  return builder.apply(Op::ShiftRight, DType::I32,
                       {builder.apply(Op::Sub, DType::I32, {mixed, even}),
                        builder.literal(Scalar::integer(DType::I32, 8))});
}

}  // namespace ferrule::micro
