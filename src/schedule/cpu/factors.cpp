#include "schedule/cpu/factors.hpp"

#include <algorithm>

#include "loops/region.hpp"

namespace ferrule::cpu {
namespace {

/// A padded copy may be this many times larger than its source. Only absurd padding passes it.
constexpr int64_t kMaxPaddingGrowth = 16;

/// A free extent counts as long, since a long window may be all that makes its padding seem absurd.
double typical_count(const Shape& shape) {
  constexpr int64_t kLongExtent = 64;
  double count = 1;
  for (const Sym& extent : shape)
    count *=
        static_cast<double>(std::max(estimate(extent), extent.is_constant() ? 1 : kLongExtent));
  return count;
}

const expr::Read* read_behind(const Expr& factor) {
  return (factor.is(Op::Cast) ? factor.argument(0) : factor).as<expr::Read>();
}

}  // namespace

std::optional<Factors> Factors::match(Kernel& kernel, const Stage& stage) {
  const std::optional<Expr> reduction = reduction_of(stage);
  if (!reduction || reduction->as<expr::Reduction>()->op != Op::Add) return std::nullopt;
  Factors factors(kernel, stage);
  factors.variables_ = reduction->as<expr::Reduction>()->variables;
  Expr term = reduction->argument(0);
  if (const auto* guard = term.as<expr::Guard>()) {
    if (term.argument(1) != term.like(0)) return std::nullopt;
    factors.guards_ = guard->conditions;
    term = Expr(term.argument(0));
  }
  if (!term.is(Op::Mul)) return std::nullopt;
  const expr::Read* left = read_behind(term.argument(0));
  const expr::Read* right = read_behind(term.argument(1));
  if (left == nullptr || right == nullptr) return std::nullopt;
  factors.left_ = *left;
  factors.right_ = *right;
  return factors;
}

double Factors::bytes_read(const expr::Read& factor, const Shape& task) const {
  double bytes = size_of(kernel_->buffers[factor.buffer].type.dtype);
  for (const Sym& index : factor.indices) {
    const Interval range = range_of_index(index, Region::whole(task));
    bytes *= static_cast<double>(estimate(range.last - range.first + 1));
  }
  return bytes;
}

size_t Factors::place() const {
  const auto is_mine = [&](const Stage& stage) {
    return stage.buffer == buffer_ && stage.position == position_;
  };
  return std::ranges::find_if(kernel_->stages, is_mine) - kernel_->stages.begin();
}

void Factors::write_back() {
  Expr& value = kernel_->stages[place()].value;
  value = transform(value, [&](const Expr& node) {
    if (node.as<expr::Reduction>() == nullptr) return node;
    const auto factor = [&](const expr::Read& read) {
      return cast(kernel_->read(read.buffer, read.indices), node.dtype());
    };
    return Expr(node.dtype(), expr::Reduction{Op::Add, variables_},
                {guard(guards_, factor(left_) * factor(right_), node.like(0))});
  });
}

void Factors::stage_copy(expr::Read& factor, const Shape& shape, const Access& source,
                         Indices indices) {
  const int original = factor.buffer;
  const Expr element = kernel_->read(original, source.indices);
  factor = {kernel_->add_local(place(), shape, guard(source.guards, element, element.like(0))),
            std::move(indices)};
  write_back();
  const std::optional<size_t> producer = stage_of_local(*kernel_, original);
  if (producer && !reduction_of(kernel_->stages[*producer]) && count_reads(*kernel_, original) == 1)
    inline_stage(*kernel_, *producer);
}

bool Factors::is_zero_padded() const {
  const auto edges_of = [&](const expr::Read& factor) {
    return Access::bounded(factor.indices, kernel_->buffers[factor.buffer].type.shape).guards;
  };
  // The guards of a padded product protect both of its factors.
  return std::ranges::is_permutation(guards_, edges_of(left_)) &&
         (guards_.empty() || edges_of(right_).empty());
}

void Factors::pad_left() {
  if (guards_.empty() || !is_zero_padded()) return;
  const Shape shape = kernel_->buffers[left_.buffer].type.shape;
  Shape padded;
  Indices from;
  Indices to;
  for (const Sym& index : left_.indices) {
    const Interval range = whole_range(index);
    padded.push_back(range.last - range.first + 1);
    from.push_back(Sym::axis(static_cast<int>(from.size()), padded.back()) + range.first);
    to.push_back(index - range.first);
  }
  if (typical_count(padded) > kMaxPaddingGrowth * typical_count(shape)) return;
  guards_.clear();
  stage_copy(left_, padded, Access::bounded(from, shape), to);
}

void Factors::inline_views() {
  for (expr::Read* factor : {&left_, &right_}) {
    const std::optional<size_t> producer = stage_of_local(*kernel_, factor->buffer);
    if (!producer) continue;
    const Stage& view = kernel_->stages[*producer];
    const auto* source = view.value.as<expr::Read>();
    const auto is_regular = [&](const Sym& axis) {
      return stride_of(*kernel_, *source, axis).has_value();
    };
    if (source == nullptr || !std::ranges::all_of(axes_of(view.domain), is_regular)) continue;
    *factor = {source->buffer, substitute(source->indices, axes_to(factor->indices))};
    write_back();
    if (count_reads(*kernel_, view.buffer) == 0) inline_stage(*kernel_, *producer);
  }
}

std::optional<WeightStream> Factors::pack_right(int axis, Panel panel,
                                                std::vector<PackedWeight>& packed_weights) {
  const Access reads{right_.indices, {}};
  const Indices axes = axes_of(stage().domain);
  const Sym& column = axes[axis];
  const Sym extent = stage().domain[axis];

  // The packed axes are the strand, the other indices that the factor has, the panel, the pass, the
  // terms, and the column.
  Indices outer = axes;
  Indices passes(variables_.begin(), variables_.begin() + panel.pass_variables);
  Indices terms(variables_.begin() + panel.pass_variables, variables_.end());
  std::erase(outer, column);
  for (Indices* leaves : {&outer, &passes, &terms})
    std::erase_if(*leaves, [&](const Sym& leaf) { return !reads.depends_on(leaf); });
  const auto extents = extents_of_leaves;
  const Buffer source = kernel_->buffers[right_.buffer];
  // A copy that would repeat elements is not made. Free sizes get the benefit of the doubt.
  const Sym copied = product(extents(joined(joined(outer, passes), terms))) * extent;
  const Sym held = product(source.type.shape);
  if (always_below(held, copied) || (!held.is_constant() && always_at_most(held * 2, copied)))
    return std::nullopt;

  const int64_t columns = panel.columns;
  const int64_t width = columns / panel.strands;
  Shape shape;
  Indices packed;
  Indices leaves{column};
  Indices values{0};  // Of the leaves, in terms of the packed axes.
  const auto add_axis = [&](const Sym& index, const Sym& size) {
    packed.push_back(index);
    shape.push_back(size);
    return Sym::axis(static_cast<int>(shape.size()) - 1, size);
  };
  const auto add_leaves = [&](const Indices& more) {
    for (const Sym& leaf : more) {
      leaves.push_back(leaf);
      values.push_back(add_axis(leaf, leaf.atom()->extent()));
    }
  };
  if (panel.strands > 1)
    values.front() += add_axis(column % columns / width, panel.strands) * width;
  add_leaves(outer);
  values.front() += add_axis(column / columns, ceil_div(extent, columns)) * columns;
  add_leaves(passes);
  add_leaves(terms);
  values.front() += add_axis(column % width, width);
  const Access access =
      Access::bounded(substitute(right_.indices, leaves_to(leaves, values)), source.type.shape);

  if (source.role != Buffer::Role::Weight || !is_static(shape)) {
    stage_copy(right_, shape, access, std::move(packed));
    return std::nullopt;
  }
  const int buffer = static_cast<int>(kernel_->buffers.size());
  kernel_->buffers.push_back({Buffer::Role::Weight, {source.type.dtype, shape}});
  add_packing(packed_weights, buffer, right_.buffer,
              {{access, Scalar::integer(source.type.dtype, 0)}, extents_of(shape)});
  right_ = {buffer, std::move(packed)};
  write_back();
  return WeightStream{right_, source.type.dtype, width, panel.strands,
                      product(shape).value() / panel.strands};
}

std::optional<int> Factors::split_terms(int64_t wanted) {
  const Shape extents = extents_of_leaves(variables_);
  if (!is_static(extents) || product(extents).value() < wanted * 3 / 2) return std::nullopt;
  auto position = static_cast<int>(extents.size()) - 1;
  int64_t inner = 1;
  while (inner * extents[position].value() < wanted * 3 / 2) inner *= extents[position--].value();
  const int64_t extent = extents[position].value();
  int64_t size = wanted * 3 / 2 / inner;
  while (size > 1 && extent % size != 0) --size;
  if (size * inner < wanted / 3) return std::nullopt;
  if (size == extent) return position > 0 ? std::optional(position) : std::nullopt;
  if (size <= 1) return position + 1;

  // Lowering numbers its variables from zero up, so these numbers are free.
  const Sym whole = variables_[position];
  const Sym part = Sym::variable("part", -1 - whole.atom()->number, extent / size);
  const Sym term = Sym::variable("r", whole.atom()->number, size);
  const Substitution split = leaf_to(whole, part * size + term);
  left_.indices = substitute(left_.indices, split);
  right_.indices = substitute(right_.indices, split);
  guards_ = substitute(guards_, split);
  variables_[position] = term;
  variables_.insert(variables_.begin() + position, part);
  write_back();
  return position + 1;
}

}  // namespace ferrule::cpu
