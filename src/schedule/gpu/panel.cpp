#include "schedule/gpu/panel.hpp"

#include <algorithm>

#include "schedule/gpu/product.hpp"

namespace ferrule::gpu {

Panel Panel::make(Emitter& out, DType dtype, int width, int terms, bool has_terms_last) {
  const int line = (has_terms_last ? terms : width) + std::max(kVectorBytes / size_of(dtype), 4);
  const int buffer =
      out.add_shared("panel", dtype, int64_t{line} * (has_terms_last ? width : terms));
  return {buffer, dtype, width, terms, has_terms_last, line};
}

void Panel::store(Emitter& out, const Sym& index, const Sym& term, Temp value,
                  bool is_along_terms) const {
  const Sym first = offset(index, term);
  if (is_along_terms == has_terms_last)
    return out.builder.store(buffer, first, value, std::nullopt);
  for (int lane = 0; lane < value.lanes; ++lane)
    out.builder.store(buffer, first + int64_t{lane} * line, out.builder.slice(value, lane, 1),
                      std::nullopt);
}

Feeder::Feeder(Emitter& out, Factor factor, const Panel& panel, const Sym& thread, int threads)
    : out_(out), factor_(std::move(factor)), panel_(panel) {
  // Neighbouring threads and lanes follow the factor's memory.
  const std::optional<expr::Read> read = main_read(out.kernel, factor_.value);
  const auto is_contiguous = [&](const Indices& leaves) {
    if (!read || leaves.empty()) return false;
    // A sum that is split has one variable for several axes, so its stride is found within a
    // vector.
    const Sym& leaf = leaves.back();
    const Sym lane = Sym::variable("lane", 0, 2);
    const expr::Read pair{read->buffer, substitute(read->indices, leaf_to(leaf, leaf * 2 + lane))};
    return stride_of(out.kernel, *read, leaf) == Sym(1) ||
           stride_of(out.kernel, pair, lane) == Sym(1);
  };
  is_along_terms_ = is_contiguous(factor_.terms);
  const Indices& along = is_along_terms_ ? factor_.terms : factor_.side;
  const int elements = panel.width * panel.terms / threads;
  if (is_contiguous(along))
    lanes_ = dividing_lanes(extents_of_leaves(along),
                            std::min(elements, widest_lanes(out.kernel, factor_.value)));

  const int run = (is_along_terms_ ? panel.terms : panel.width) / lanes_;
  const int side_lanes = is_along_terms_ ? 1 : lanes_;
  for (int64_t i = 0; i < elements / lanes_; ++i) {
    const Sym item = i * threads + thread;
    const Sym index = is_along_terms_ ? item / run : item % run;
    const Sym vector = out.clamped("side", factor_.tile * (panel.width / side_lanes) + index,
                                   count_of(factor_.side) / side_lanes);
    shares_.push_back(
        {index * side_lanes, is_along_terms_ ? item % run : item / run,
         spread(factor_.point, factor_.side, vector, side_lanes),
         out.builder.declare(out.builder.literal(Scalar::integer(panel.dtype, 0), lanes_))});
  }
}

void Feeder::fetch(const Sym& step) const {
  const int lanes = is_along_terms_ ? lanes_ : 1;
  const Sym count = count_of(factor_.terms) / lanes;
  for (const Share& share : shares_) {
    const Sym term = step * (panel_.terms / lanes) + share.term;
    const auto load = [&] {
      Point point = spread(share.point, factor_.terms, out_.inside("term", term, count), lanes);
      out_.builder.set(share.value, out_.vectorizer.evaluate(factor_.value, point));
    };
    out_.builder.branch({count - 1 - term}, load, [&] {
      out_.builder.set(share.value, out_.builder.literal(Scalar::integer(panel_.dtype, 0)));
    });
  }
}

void Feeder::deliver() const {
  for (const Share& share : shares_) {
    panel_.store(out_, share.index, share.term * (is_along_terms_ ? lanes_ : 1),
                 out_.builder.get(share.value), is_along_terms_);
  }
}

}  // namespace ferrule::gpu
