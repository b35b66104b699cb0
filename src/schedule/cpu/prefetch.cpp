#include "schedule/cpu/prefetch.hpp"

#include "support/arithmetic.hpp"

namespace ferrule::cpu {

TurnHook weight_prefetcher(const Vectorizer& vectorizer, const Plan& plan, const Expr& reduction,
                           const Point& corner, const Sym& ordinal, const Sym& tiles) {
  if (!plan.stream || tiles.highest() < 2) return {};
  loops::Builder& builder = vectorizer.builder();
  const WeightStream& stream = *plan.stream;
  const Indices& variables = reduction.as<expr::Reduction>()->variables;
  const Sym terms = count_of(variables) / plan.dots.terms;
  const Point start = corner.in_lane(0).with(variables, Indices(variables.size()));
  const int64_t per_line = kCacheLineBytes / size_of(stream.dtype);
  // With free rows, a turn has one prefetch for each term, and their spacing varies. A lone tile is
  // waiting for its own weights, so it fetches nothing new.
  const Sym wanted = ceil_div(Sym(stream.columns), max(tiles / stream.strands, 1));
  const Sym per_term =
      wanted.is_constant()
          ? wanted
          : builder.bind("spacing", builder.index(min(wanted, per_line) * is_positive(tiles - 1)),
                         per_line + 1);
  // The tiles take the strands in turn.
  const Sym share = vectorizer.offset(stream.read.buffer, stream.read.indices, start) +
                    ordinal % stream.strands * stream.strand_elements + terms * stream.columns +
                    ordinal / stream.strands * terms * per_term;
  return [=, &builder, &stream](const Sym& first_term, int turn) {
    const int64_t count =
        per_term.is_constant() ? ceil_div(turn * per_term.value(), per_line) : turn;
    const Sym step = per_term.is_constant() ? per_line : per_term;
    for (int64_t line = 0; line < count; ++line)
      builder.prefetch(stream.read.buffer, stream.dtype,
                       share + first_term * per_term + step * line);
  };
}

void prefetch_epilogue(const Vectorizer& vectorizer, const Plan& plan, const Stage& stage,
                       std::span<const Point> points) {
  for (const expr::Read& access : plan.far_accesses) {
    const DType dtype = stage.value.dtype();
    std::optional<Sym> last;
    for (const Point& point : points) {
      const Sym offset = vectorizer.offset(access.buffer, access.indices, point.in_lane(0));
      if (last && (offset - *last).is_constant() &&
          std::abs((offset - *last).value()) * size_of(dtype) < kCacheLineBytes)
        continue;
      vectorizer.builder().prefetch(access.buffer, dtype, offset);
      last = offset;
    }
  }
}

}  // namespace ferrule::cpu
