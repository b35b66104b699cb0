#include "schedule/gpu/prepare.hpp"

#include <algorithm>

#include "loops/elementary.hpp"
#include "schedule/gpu/attention.hpp"
#include "schedule/gpu/dense.hpp"
#include "schedule/gpu/recompute.hpp"
#include "schedule/gpu/rows.hpp"

namespace ferrule::gpu {
namespace {

Expr without_empty_parts(const Kernel& kernel, const Expr& value) {
  return transform(value, [&](const Expr& node) -> Expr {
    const Expr zero = Scalar::integer(node.dtype(), 0);
    if (const auto* read = node.as<expr::Read>())
      return is_empty(kernel.buffers[read->buffer].type.shape) ? zero : node;
    if (const auto* reduction = node.as<expr::Reduction>();
        reduction != nullptr && is_empty(extents_of_leaves(reduction->variables)))
      return identity_of(reduction->op, node.dtype());
    // A thread whose index is out of range goes on with the first, if there is one.
    if (const auto* lookup = node.as<expr::Lookup>()) {
      return {node.dtype(),
              *lookup,
              {node.argument(0), guard({lookup->extent - 1}, node.argument(1), zero)}};
    }
    return node;
  });
}

void drop_idle_stages(Kernel& kernel) {
  std::erase_if(kernel.stages, [](const Stage& stage) { return is_empty(stage.domain); });
  for (Stage& stage : kernel.stages) stage.value = without_empty_parts(kernel, stage.value);
  for (size_t stage = kernel.stages.size(); stage-- > 0;) {
    const int buffer = kernel.stages[stage].buffer;
    if (kernel.buffers[buffer].role == Buffer::Role::Local && count_reads(kernel, buffer) == 0)
      kernel.stages.erase(kernel.stages.begin() + static_cast<ptrdiff_t>(stage));
  }
}

bool reads_weight(const Kernel& kernel, const Expr& node) {
  const auto* read = node.as<expr::Read>();
  return read != nullptr && kernel.buffers[read->buffer].role == Buffer::Role::Weight;
}

/// Puts last the variable along which the activations lie side by side.
void order_variables(const Kernel& kernel, Stage& stage) {
  Sum sum(stage);
  const Expr activations = transform(sum.term, [&](const Expr& node) {
    return reads_weight(kernel, node) ? Expr(node.dtype(), expr::Operand{}) : node;
  });
  const std::optional<expr::Read> read = main_read(kernel, activations);
  if (!read) return;
  std::ranges::stable_sort(sum.variables, std::greater(), [&](const Sym& variable) {
    const int64_t stride = std::abs(estimate(stride_of(kernel, *read, variable).value_or(0)));
    return stride == 0 ? INT64_MAX : stride;
  });
  stage.value =
      with_reduction(stage, {sum.node.dtype(), expr::Reduction{sum.op, sum.variables}, {sum.term}});
}

/// A read of weights, from a copy whose axes are `leaves`, where that is no larger.
Expr repacked(Kernel& kernel, const Expr& node, Indices leaves, std::vector<PackedWeight>& packed) {
  const expr::Read& read = *node.as<expr::Read>();
  const TensorType type = kernel.buffers[read.buffer].type;
  std::erase_if(leaves, [&](const Sym& leaf) { return !depends_on(node, leaf); });
  const Shape shape = extents_of_leaves(leaves);
  const auto is_foreign = [&](const Sym& index) {
    return any_leaf(index, [&](const Atom& atom) {
      return std::ranges::none_of(leaves, [&](const Sym& leaf) { return is_leaf(leaf, atom); });
    });
  };
  if (!is_static(shape) || typical(shape) > typical(type.shape) ||
      std::ranges::any_of(read.indices, is_foreign) ||
      flatten(read.indices, type.shape) == flatten(leaves, shape))
    return node;
  const int buffer = kernel.add_buffer(Buffer::Role::Weight, {type.dtype, shape});
  const Indices source = substitute(read.indices, leaves_to(leaves, axes_of(shape)));
  add_packing(
      packed, buffer, read.buffer,
      {{Access::bounded(source, type.shape), Scalar::integer(type.dtype, 0)}, extents_of(shape)});
  return kernel.read(buffer, leaves);
}

/// Neighbouring threads have neighbouring results, so the weights of those come last.
void pack_weights(Kernel& kernel, Stage& stage, std::vector<PackedWeight>& packed) {
  const Sum sum(stage);
  if (sum.op != Op::Add) return;
  Indices leaves = leaves_of(stage.domain);
  if (leaves.empty()) return;
  leaves.insert(leaves.end() - 1, sum.variables.begin(), sum.variables.end());
  const Expr term = transform(sum.term, [&](const Expr& node) {
    return reads_weight(kernel, node) ? repacked(kernel, node, leaves, packed) : node;
  });
  stage.value = with_reduction(stage, {sum.node.dtype(), sum.node.kind(), {term}});
}

/// Adds a stage of partial results before this one. Their chunks depend on the shapes alone, so
/// every run gives the same bits.
void split(Kernel& kernel, size_t position, int64_t most) {
  constexpr int64_t kChunkUnit = 32;       // A multiple of every vector, and of every tile's terms.
  constexpr int64_t kLeastFreeUnits = 32;  // So that a free length which is short takes few blocks.
  const Stage stage = kernel.stages[position];
  const Sum sum(stage);
  const Shape extents = extents_of_leaves(sum.variables);
  const Sym terms = product(extents);
  const Sym chunk =
      max(ceil_div(terms, most * kChunkUnit), terms.is_constant() ? 1 : kLeastFreeUnits) *
      kChunkUnit;
  const Sym parts = ceil_div(terms, chunk);
  if (most < 2 || parts.highest() < 2) return;

  // Lowering numbers its variables from zero up, so these numbers are free.
  const Sym within = Sym::variable("r", -1, chunk);
  const Sym part = Sym::variable("r", -2, parts);
  const Sym flat = Sym::axis(0, parts) * chunk + within;
  const Indices axes = axes_of(stage.domain);
  const Expr term =
      substitute(sum.term, leaves_to(joined(axes, sum.variables),
                                     joined(axes_of(stage.domain, 1), unflatten(flat, extents))));
  const DType dtype = sum.node.dtype();
  const int partial =
      kernel.add_local(position, joined<Sym>({parts}, stage.domain),
                       {dtype,
                        expr::Reduction{sum.op, {within}},
                        {guard({terms - 1 - flat}, term, identity_of(sum.op, dtype))}});
  kernel.stages[position + 1].value = with_reduction(
      stage,
      {dtype, expr::Reduction{sum.op, {part}}, {kernel.read(partial, joined({part}, axes))}});
}

void split_reductions(Kernel& kernel, const Planning& planning) {
  constexpr int64_t kMaxParts = 1024;
  if (std::ranges::any_of(identity_order(kernel.stages.size()), [&](size_t stage) {
        return match_attention(planning, stage).has_value();
      }))
    return;
  for (size_t stage = kernel.stages.size(); stage-- > 0;) {
    if (!reduction_of(kernel.stages[stage])) continue;
    const std::optional<Product> product = match_product(kernel.stages[stage]);
    const int64_t parts =
        product ? parts_of_product(planning, *product) : parts_of_rows(planning, stage);
    const int64_t most = std::min(kMaxParts, terms_per_point(kernel.stages[stage]).highest() / 32);
    split(
        kernel, stage,
        planning.offer(stage, "parts", parts, most, "parts into which each sum is split, at most"));
  }
}

}  // namespace

void prepare(Kernel& kernel, const Planning& planning, std::vector<PackedWeight>& packed_weights) {
  drop_idle_stages(kernel);
  recompute_maps(kernel);
  for (Stage& stage : kernel.stages) {
    if (!reduction_of(stage)) continue;
    order_variables(kernel, stage);
    pack_weights(kernel, stage, packed_weights);
  }
  split_reductions(kernel, planning);
  for (Stage& stage : kernel.stages) stage.value = expand_elementary_functions(stage.value);
}

}  // namespace ferrule::gpu
