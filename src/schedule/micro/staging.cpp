#include "schedule/micro/staging.hpp"

#include <algorithm>
#include <array>

#include "schedule/leaves.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::micro {
namespace {

using loops::Temp;

constexpr int kWordBytes = 4;
constexpr int64_t kMaxUnrolledChunks = 8;
/// A window of single bytes that is no larger is written out whole, for where it meets no border.
constexpr int64_t kMaxUnrolledWindow = 64;

/// The int8 read that a value only widens.
const expr::Read* plain_bytes(const Expr& value) {
  return value.is(Op::Cast) && value.argument(0).dtype() == DType::I8
             ? value.argument(0).as<expr::Read>()
             : nullptr;
}

/// Whether one branch leaves of a value either a literal or no guard.
bool has_simple_padding(const Expr& value) {
  std::vector<Expr> guards;
  for_each_node(value, [&](const Expr& node) {
    if (node.as<expr::Guard>() != nullptr) guards.push_back(node);
  });
  return guards.empty() || (guards.size() == 1 && guards[0].argument(1).as<Scalar>() != nullptr);
}

}  // namespace

Staging::Staging(Emitter& out, Expr factor, Indices variables, int rows)
    : out_(out),
      factor_(std::move(factor)),
      variables_(std::move(variables)),
      rows_(rows),
      terms_(count_of(variables_).value()) {
  const std::vector<Sym> conditions = conditions_of(factor_);
  const Expr inside = assuming(factor_, conditions);
  const expr::Read* read = plain_bytes(inside);
  const int whole = out.core == Core::Helium ? group_size(out.core) : kWordBytes;

  // How many terms lie side by side, in all and along the last variable.
  int64_t run = 1;
  for (auto variable = variables_.rbegin(); variable != variables_.rend(); ++variable) {
    if (read == nullptr || stride_of(out.layer.kernel, *read, *variable) != Sym(run)) break;
    run *= variable->atom()->extent().value();
  }
  const Sym& last = variables_.back();
  const int64_t extent = last.atom()->extent().value();
  if (rows == 1 && conditions.empty() && run == terms_ && terms_ % whole == 0) {
    chunk_ = whole;
    return;
  }
  if (!depends_on(conditions, last) && has_simple_padding(factor_)) {
    if (extent % kLanes == 0 && out.is_vectorizable(factor_, last)) chunk_ = kLanes;
    if (run > 1 && extent % whole == 0) chunk_ = whole;
  }
  scratch_ = out.add_scratch(type(out.core), round_up(terms_, group_size(out.core)) * rows);
}

int64_t Staging::term_at(int64_t place) const {
  // A word of bytes widens to its even ones and its odd ones.
  constexpr std::array<int64_t, kWordBytes> kOrder{0, 2, 1, 3};
  const bool is_widened = out_.core != Core::Helium && chunk_ > 1;
  return is_widened ? place - place % kWordBytes + kOrder[place % kWordBytes] : place;
}

/// The rows' groups alternate, so that one instruction loads two.
Sym Staging::offset_of(const Sym& place, const Sym& row) const {
  if (rows_ == 1) return place;
  const int size = group_size(out_.core);
  return (place / size * rows_ + row) * size + place % size;
}

void Staging::clear_padding() {
  if (!scratch_) return;
  loops::Builder& builder = out_.builder;
  const int size = group_size(out_.core);
  for (int row = 0; row < rows_ && terms_ % size != 0; ++row) {
    builder.store(*scratch_, offset_of(terms_ - terms_ % size, row),
                  builder.literal(Scalar::integer(type(out_.core), 0), size), std::nullopt);
  }
}

void Staging::gather(const Sym& row, const Point& point) {
  if (!scratch_) return;
  const auto looped = [&] { gather_runs(factor_, row, point, {}, false); };
  const std::vector<Sym> conditions = conditions_of(factor_);
  const Expr inside = assuming(factor_, conditions);
  if (chunk_ > 1 || terms_ > kMaxUnrolledWindow || !is_unconditional(inside)) return looped();
  std::vector<Sym> interior;
  interior.reserve(conditions.size());
  for (const Sym& condition : conditions) {
    const Interval range = interval_of(condition, [](const Atom& leaf) {
      return leaf.kind == Atom::Kind::Variable ? std::optional(Interval{0, leaf.extent() - 1})
                                               : std::nullopt;
    });
    interior.push_back(point.resolve(range.first));
  }
  out_.builder.branch(interior, [&] { gather_runs(inside, row, point, {}, true); }, looped);
}

/// `outer` has the values of the first few variables.
void Staging::gather_runs(const Expr& factor, const Sym& row, const Point& point,
                          const Indices& outer, bool is_unrolled) {
  const Shape extents = extents_of_leaves(variables_);
  const int64_t extent = extents[outer.size()].value();
  if (outer.size() + 1 < extents.size()) {
    const auto go_on = [&](const Sym& index) {
      gather_runs(factor, row, point, joined(outer, {index}), is_unrolled);
    };
    if (!is_unrolled) return out_.builder.loop("tap", extent, go_on);
    for (int64_t index = 0; index < extent; ++index) go_on(index);
    return;
  }
  const Indices known(variables_.begin(), variables_.end() - 1);
  const int64_t size =
      is_unrolled ? extent : even_size(extent / chunk_, kMaxUnrolledChunks) * chunk_;
  out_.hoist_guard(factor, point.with(known, outer), known, {}, [&](const Expr& value) {
    for_each_run(out_.builder, "term", extent, size, [&](const Sym& first, int count) {
      for (int step = 0; step < count; step += chunk_) {
        const Indices indices = joined(outer, {first + step});
        copy(value, row, flatten(indices, extents), point.with(variables_, indices));
      }
    });
  });
}

/// Moves the chunk that starts at `point`.
void Staging::copy(const Expr& factor, const Sym& row, const Sym& place, const Point& point) {
  loops::Builder& builder = out_.builder;
  const DType dtype = type(out_.core);
  const auto store = [&](int step, Temp value) {
    builder.store(scratch_.value(), offset_of(place + step, row), value, std::nullopt);
  };
  const int size = std::min(chunk_, group_size(out_.core));
  const expr::Read* read = plain_bytes(factor);
  if (const auto* padding = factor.as<Scalar>()) {
    for (int step = 0; step < chunk_; step += size)
      store(step, builder.literal(Scalar::integer(dtype, padding->as_integer()), size));
  } else if (read != nullptr && chunk_ > 1) {
    const Temp bytes =
        builder.load(read->buffer, out_.vectorizer.offset(read->buffer, read->indices, point),
                     DType::I8, chunk_, std::nullopt);
    if (dtype == DType::I8) return store(0, bytes);
    for (int half = 0; half < 2; ++half) store(half * size, builder.widen(bytes, half));
  } else {
    Point lanes = point;
    lanes.lanes = {point.resolve(variables_.back()), chunk_};
    lanes = lanes.with({variables_.back()}, {lanes.lanes.index()});
    const Expr narrow = cast(factor, dtype);
    store(0, builder.broadcast(out_.evaluate(narrow, lanes), chunk_));
  }
}

Temp Staging::group(const Sym& first, int step, int row, const Point& point) {
  loops::Builder& builder = out_.builder;
  const int size = group_size(out_.core);
  const auto load = [&](int buffer, const Sym& offset, DType dtype, int lanes) {
    return builder.load(buffer, offset, dtype, lanes, std::nullopt);
  };
  if (scratch_) {
    const int top = row - row % 2;
    const int together = std::min(rows_ - top, 2);
    const Temp both =
        load(*scratch_, offset_of((first + step) * size, top), type(out_.core), size * together);
    return builder.slice(both, (row - top) * size, size);
  }
  const expr::Read& read = *plain_bytes(factor_);
  const Sym start = out_.vectorizer.offset(read.buffer, read.indices,
                                           point.with(variables_, Indices(variables_.size())));
  const int within = step * size % chunk_;
  const Temp bytes = load(read.buffer, start + (first + step) * size - within, DType::I8, chunk_);
  return out_.core == Core::Helium ? bytes : builder.widen(bytes, within / size);
}

}  // namespace ferrule::micro
