// The right factor of a sum of products, in the order in which tiles read it.
#include <algorithm>

#include "schedule/cpu/factors.hpp"
#include "schedule/vectorizer.hpp"

namespace ferrule::cpu {
namespace {

/// A number by which an index divides `variable`, and which divides its extent.
std::optional<int64_t> block_in(const Sym& index, const Sym& variable) {
  for (const Term& term : index.terms()) {
    for (const AtomRef& atom : term.factors) {
      if (atom->is_leaf()) continue;
      if (const std::optional<int64_t> inner = block_in(atom->left, variable)) return inner;
      const bool divides = atom->kind == Atom::Kind::Div || atom->kind == Atom::Kind::Mod;
      const Sym& extent = variable.atom()->extent();
      if (divides && atom->left == variable && atom->right.is_constant() &&
          extent % atom->right == 0 && always_below(atom->right, extent))
        return atom->right.value();
    }
  }
  return std::nullopt;
}

Indices leaves_in(const Access& access, Indices leaves) {
  std::erase_if(leaves, [&](const Sym& leaf) { return !access.depends_on(leaf); });
  return leaves;
}

}  // namespace

bool Factors::right_is_weight() const {
  return decoding_ || kernel_->buffers[right_.buffer].role == Buffer::Role::Weight;
}

expr::Read Factors::main_read() const {
  return decoding_ ? largest_read(*kernel_, *decoding_).value() : right_;
}

int Factors::right_element_bytes() const {
  return size_of(kernel_->buffers[main_read().buffer].type.dtype);
}

int Factors::decoding_operands() const {
  if (!decoding_) return 0;
  int leaves = 0;
  for_each_node(*decoding_, [&](const Expr& node) { leaves += node.arguments().empty() ? 1 : 0; });
  return std::max(leaves - 1, 0);
}

bool Factors::would_repeat(const expr::Read& read) const {
  const Indices leaves = leaves_in({read.indices, {}}, joined(axes_of(stage().domain), variables_));
  const Sym copied = count_of(leaves);
  const Sym held = product(kernel_->buffers[read.buffer].type.shape);
  // Free sizes get the benefit of the doubt.
  return always_below(held, copied) || (!held.is_constant() && always_at_most(held * 2, copied));
}

void Factors::inline_decoding() {
  const std::optional<size_t> producer = stage_of_local(*kernel_, right_.buffer);
  if (!producer) return;
  const Stage source = kernel_->stages[*producer];
  const std::vector<expr::Read> reads = reads_in(source.value);
  const auto is_weight = [&](const expr::Read& read) {
    return kernel_->buffers[read.buffer].role == Buffer::Role::Weight;
  };
  if (reads.empty() || !std::ranges::all_of(reads, is_weight) || reduction_of(source) ||
      !is_unconditional(source.value) || !is_static(source.domain) ||
      !is_static(extents_of_leaves(variables_)) || !is_zero_padded())
    return;

  // Terms that share a scale or a byte get a variable of their own, so that no copy repeats those.
  decoding_ = substitute(source.value, axes_to(right_.indices));
  const auto split_once = [&](size_t position) {
    for (const expr::Read& read : reads_in(*decoding_)) {
      for (const Sym& index : read.indices) {
        const std::optional<int64_t> block = block_in(index, variables_[position]);
        if (!block) continue;
        split_variable(position, *block);
        return true;
      }
    }
    return false;
  };
  for (size_t position = 0; position < variables_.size();) position += split_once(position) ? 0 : 1;
  const std::vector<expr::Read> weights = reads_in(*decoding_);
  if (weights.empty() || would_repeat(main_read())) decoding_.reset();
  write_back();
  if (count_reads(*kernel_, source.buffer) == 0) inline_stage(*kernel_, *producer);
}

Factors::Packing Factors::packing_of(const expr::Read& read, int axis, Panel panel) const {
  const Access reads{read.indices, right_guards_};
  const Indices axes = axes_of(stage().domain);
  const Sym& column = axes[axis];
  const int64_t columns = panel.columns;
  const int64_t width = columns / panel.strands;

  Packing packing;
  Indices leaves{column};
  Indices values{0};  // Of the leaves, in terms of the packed axes.
  const auto add_axis = [&](const Sym& index, const Sym& size) {
    packing.indices.push_back(index);
    packing.shape.push_back(size);
    return Sym::axis(static_cast<int>(packing.shape.size()) - 1, size);
  };
  const auto add_leaves = [&](const Indices& more) {
    for (const Sym& leaf : more) {
      leaves.push_back(leaf);
      values.push_back(add_axis(leaf, leaf.atom()->extent()));
    }
  };
  // The packed axes are the strand, the other indices that the factor has, the panel, the terms,
  // the column, and the member of a dot product.
  Indices outer = leaves_in(reads, axes);
  std::erase(outer, column);
  const auto members = variables_.end() - (has_members_ ? 1 : 0);
  if (panel.strands > 1)
    values.front() += add_axis(column % columns / width, panel.strands) * width;
  add_leaves(outer);
  values.front() += add_axis(column / columns, ceil_div(stage().domain[axis], columns)) * columns;
  add_leaves(leaves_in(reads, {variables_.begin(), members}));
  values.front() += add_axis(column % width, width);
  add_leaves({members, variables_.end()});

  const Access source = reads.substituted(leaves_to(leaves, values));
  packing.source = Access::bounded(source.indices, kernel_->buffers[read.buffer].type.shape);
  packing.source.guards = joined(packing.source.guards, source.guards);
  return packing;
}

expr::Read Factors::pack_weight(int source, Packing packing,
                                std::vector<PackedWeight>& packed_weights) {
  const DType dtype = kernel_->buffers[source].type.dtype;
  const int buffer = kernel_->add_buffer(Buffer::Role::Weight, {dtype, packing.shape});
  add_packing(packed_weights, buffer, source,
              {{std::move(packing.source), Scalar::integer(dtype, 0)}, extents_of(packing.shape)});
  return {buffer, std::move(packing.indices)};
}

std::optional<WeightStream> Factors::pack_right(int axis, Panel panel,
                                                std::vector<PackedWeight>& packed_weights) {
  if (!has_members_ && would_repeat(main_read())) return std::nullopt;
  if (decoding_) {
    const Sym column = axes_of(stage().domain)[axis];
    decoding_ = transform(*decoding_, [&](const Expr& node) {
      const auto* read = node.as<expr::Read>();
      if (read == nullptr || would_repeat(*read) || !depends_on(read->indices, column)) return node;
      const Packing packing = packing_of(*read, axis, panel);
      if (!is_static(packing.shape)) return node;
      return Expr(node.dtype(), pack_weight(read->buffer, packing, packed_weights));
    });
    write_back();
    return std::nullopt;
  }

  Packing packing = packing_of(right_, axis, panel);
  if (!right_is_weight() || !is_static(packing.shape)) {
    stage_copy(right_, packing.shape, packing.source, std::move(packing.indices));
    return std::nullopt;
  }
  const int64_t elements = product(packing.shape).value();
  const int64_t step =
      panel.columns / panel.strands * (has_members_ ? packing.shape.back().value() : 1);
  right_ = pack_weight(right_.buffer, std::move(packing), packed_weights);
  write_back();
  return WeightStream{right_, kernel_->buffers[right_.buffer].type.dtype, step, panel.strands,
                      elements / panel.strands};
}

}  // namespace ferrule::cpu
