#include "import/extents.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "graph/builder.hpp"
#include "graph/sizes.hpp"

namespace ferrule {
namespace {

/// Enough for a clamp of a sum, which later operators can often see through.
constexpr size_t kMaxUnnamedComplexity = 8;
/// Divisors multiply when quotients nest, and would in the end overflow.
constexpr int64_t kMaxUnnamedDivisor = 1 << 16;

/// For any operator's result. These are past what real models reach, as a name hides a reshape.
constexpr size_t kMaxExtentComplexity = 48;
constexpr int kMaxSums = 3;

bool has_large_divisor(const Sym& value) {
  return std::ranges::any_of(value.terms(), [](const Term& term) {
    return std::ranges::any_of(term.factors, [](const AtomRef& atom) {
      return (atom->kind == Atom::Kind::Div && atom->right.lowest() > kMaxUnnamedDivisor) ||
             has_large_divisor(atom->left) || has_large_divisor(atom->right);
    });
  });
}

}  // namespace

bool is_derived(const Sym& value) {
  return any_leaf(value, [](const Atom& leaf) { return leaf.number != 0; });
}

std::string spell_known(const std::vector<Sym>& values) {
  std::vector<std::string> parts;
  parts.reserve(values.size());
  for (const Sym& value : values) parts.push_back(is_derived(value) ? "?" : to_string(value));
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

Sym shortened(Graph& graph, const Sym& value) {
  const bool is_plain = value.complexity() <= kMaxUnnamedComplexity && !has_large_divisor(value) &&
                        (!is_derived(value) || always_at_most(0, value));
  return is_plain ? value : name_size(graph, "extent", value);
}

Value with_short_extents(Value x) {
  if (!x.type().is_tensor()) return x;
  Shape shape = x.shape();
  const auto is_sum = [](const Sym& extent) {
    return extent.terms().size() > (extent.constant_term() == 0 ? 1 : 0);
  };
  const bool has_many_sums = std::ranges::count_if(shape, is_sum) > kMaxSums;
  for (Sym& extent : shape) {
    if (extent.complexity() > kMaxExtentComplexity || (has_many_sums && is_sum(extent)))
      extent = name_size(x.graph(), "extent", extent);
  }
  return view(x, shape, axes_of(shape));
}

void require_within_limit(Graph& graph, const Shape& shape) {
  if (std::ranges::none_of(shape, is_derived)) return;
  // This is the product of the extents other than 0, until that passes the limit. It then stays
  // just above, and never overflows.
  Sym count = 1;
  for (const Sym& extent : shape) {
    const Sym factor = max(min(extent, kMaxElements + 1), 1);
    count = min(count, kMaxElements / factor + 1) * factor;
  }
  require(graph, {kMaxElements - count},
          fmt::format("the shape {} is over the limit of {} elements", spell_known(shape),
                      kMaxElements));
}

Sym even_share(Graph& graph, const Sym& extent, const Sym& parts, const std::string& complaint) {
  require(graph, {parts - 1}, complaint);
  require(graph, {-(extent % parts)}, complaint);
  return extent / parts;
}

Sym inferred_extent(Shape from, const Shape& others) {
  // Extents on both sides cancel, which also works where they are free or zero.
  Sym divisor = 1;
  for (const Sym& extent : others) {
    if (const auto same = std::ranges::find(from, extent); same != from.end()) {
      from.erase(same);
    } else {
      divisor *= extent;
    }
  }
  if (divisor == 0) fail("the -1 in its shape could stand for any extent");
  return product(from) / divisor;
}

}  // namespace ferrule
