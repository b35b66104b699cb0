#include "schedule/cpu/factors.hpp"

#include <algorithm>

#include "loops/region.hpp"
#include "support/dot_product.hpp"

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
    const Expr left = cast(kernel_->read(left_.buffer, left_.indices), node.dtype());
    const Expr right =
        cast(decoding_.value_or(kernel_->read(right_.buffer, right_.indices)), node.dtype());
    return Expr(node.dtype(), expr::Reduction{Op::Add, variables_},
                {guard(guards_, left * right, node.like(0))});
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

bool Factors::left_is_squeezed() const {
  const std::optional<size_t> producer = stage_of_local(*kernel_, left_.buffer);
  if (!producer) return false;
  const Stage& view = kernel_->stages[*producer];
  const auto* source = view.value.as<expr::Read>();
  if (source == nullptr) return false;
  Shape shape = kernel_->buffers[source->buffer].type.shape;
  Indices indices = source->indices;
  std::erase(shape, Sym(1));
  std::erase(indices, Sym(0));
  return shape == view.domain && indices == axes_of(shape);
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
  split_variable(position, size);
  return position + 1;
}

void Factors::substitute_terms(const Substitution& replacement) {
  for (Indices* syms : {&left_.indices, &right_.indices, &guards_, &right_guards_})
    *syms = substitute(*syms, replacement);
  if (decoding_) decoding_ = substitute(*decoding_, replacement);
}

void Factors::split_variable(size_t position, int64_t size) {
  const Sym whole = variables_[position];
  // Lowering numbers its variables from zero up, so these numbers are free.
  const Sym part = Sym::variable("part", -++splits_, whole.atom()->extent() / size);
  const Sym term = Sym::variable("r", whole.atom()->number, size);
  substitute_terms(leaf_to(whole, part * size + term));
  variables_[position] = term;
  variables_.insert(variables_.begin() + static_cast<ptrdiff_t>(position), part);
  write_back();
}

bool Factors::put_terms_last() {
  const auto longest = std::ranges::max_element(variables_, {}, &Sym::highest);
  const auto has_it = [&](const Sym& index) { return depends_on(index, *longest); };
  const auto index = std::ranges::find_if(left_.indices, has_it);
  if (std::ranges::count_if(left_.indices, has_it) != 1 || stride_along(*index, *longest) != Sym(1))
    return false;
  std::vector<int> order = identity_order(left_.indices.size());
  std::ranges::stable_partition(order, [&](int axis) { return !has_it(left_.indices[axis]); });
  std::rotate(longest, longest + 1, variables_.end());
  const Shape shape = select_items(kernel_->buffers[left_.buffer].type.shape, order);
  stage_copy(left_, shape, {select_items(axes_of(shape), inverse_order(order)), {}},
             select_items(left_.indices, order));
  return true;
}

Dots Factors::group_terms(const Target& target) {
  Dots dots{.left_type = kernel_->buffers[left_.buffer].type.dtype};
  const int terms = terms_per_dot(target, dots.left_type, kernel_->buffers[right_.buffer].is_small);
  const Shape extents = extents_of_leaves(variables_);
  if (terms == 1 || kernel_->buffers[right_.buffer].type.dtype != DType::I8 || decoding_ ||
      reduction_of(stage()).value().dtype() != DType::I32 || !guards_.empty() ||
      variables_.empty() || !is_static(extents) || is_empty(extents) || would_repeat(right_))
    return dots;
  if (stride_of(*kernel_, left_, variables_.back()) != Sym(1) && !put_terms_last()) return dots;

  // The last variables, as far as they step through the left factor as one would.
  Indices run;
  int64_t length = 1;
  while (!variables_.empty() && stride_of(*kernel_, left_, variables_.back()) == Sym(length)) {
    length *= variables_.back().atom()->extent().value();
    run.insert(run.begin(), variables_.back());
    variables_.pop_back();
  }
  const Sym group = Sym::variable("r", run.front().atom()->number, ceil_div(Sym(length), terms));
  const Sym member = Sym::variable("member", -++splits_, terms);
  const Sym term = group * terms + member;
  const auto at = [&](const Sym& place) {
    return leaves_to(run, unflatten(place, extents_of_leaves(run)));
  };
  left_.indices = substitute(left_.indices, at(min(term, length - 1)));
  right_.indices = substitute(right_.indices, at(term));
  variables_ = joined(variables_, group.is_constant() ? Indices{member} : Indices{group, member});
  has_members_ = true;
  write_back();
  if (length % terms != 0) {
    right_guards_ = {length - 1 - term};
    const Buffer left = kernel_->buffers[left_.buffer];
    if (left.role != Buffer::Role::Local)
      stage_copy(left_, left.type.shape, {axes_of(left.type.shape), {}}, left_.indices);
    dots.overread = left_.buffer;
  }
  dots.terms = terms;
  dots.uses_extension = size_of(dots.left_type) == 1 && has_dot_extension(target);
  return dots;
}

}  // namespace ferrule::cpu
