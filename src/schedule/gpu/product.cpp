#include "schedule/gpu/product.hpp"

#include <algorithm>

namespace ferrule::gpu {
namespace {

constexpr int64_t kLeastRows = 4;
constexpr int64_t kLeastColumns = 8;

bool is_zero(const Expr& value) { return value == Expr(Scalar::integer(value.dtype(), 0)); }

std::optional<Expr> narrowed(const Expr& factor) {
  if (factor.is(Op::Cast) && factor.argument(0).dtype() == DType::F16) return factor.argument(0);
  const auto* padding = factor.as<expr::Guard>();
  if (padding == nullptr || !is_zero(factor.argument(1))) return std::nullopt;
  const std::optional<Expr> inside = narrowed(factor.argument(0));
  if (!inside) return std::nullopt;
  return guard(padding->conditions, *inside, Scalar::integer(DType::F16, 0));
}

}  // namespace

std::optional<Product> match_product(const Expr& value, const Indices& leaves) {
  const std::optional<Expr> reduction = reduction_of({.value = value});
  if (!reduction || reduction->as<expr::Reduction>()->op != Op::Add) return std::nullopt;
  Expr term = reduction->argument(0);
  std::vector<Sym> conditions;
  while (term.as<expr::Guard>() != nullptr && is_zero(term.argument(1))) {
    conditions = joined(conditions, term.as<expr::Guard>()->conditions);
    term = Expr(term.argument(0));
  }
  if (!term.is(Op::Mul) || leaves.empty()) return std::nullopt;

  Product product{
      term.argument(0), term.argument(1), {}, {}, {}, reduction->as<expr::Reduction>()->variables};
  const auto has_terms = [&](const Expr& factor) {
    return product.terms.empty() || std::ranges::any_of(product.terms, [&](const Sym& leaf) {
             return depends_on(factor, leaf);
           });
  };
  if (!has_terms(product.left) || !has_terms(product.right)) return std::nullopt;
  if (!depends_on(product.right, leaves.back())) std::swap(product.left, product.right);
  for (const Sym& leaf : leaves) {
    const bool is_left = depends_on(product.left, leaf);
    (is_left == depends_on(product.right, leaf) ? product.batch
                                                : (is_left ? product.rows : product.columns))
        .push_back(leaf);
  }
  if (typical(extents_of_leaves(product.rows)) < kLeastRows ||
      typical(extents_of_leaves(product.columns)) < kLeastColumns)
    return std::nullopt;

  std::vector<Sym> on_left;
  std::vector<Sym> on_right;
  for (const Sym& condition : conditions) {
    const auto has_any = [&](const Indices& side) {
      return std::ranges::any_of(side,
                                 [&](const Sym& leaf) { return depends_on(condition, leaf); });
    };
    if (has_any(product.rows) && has_any(product.columns)) return std::nullopt;
    if (!has_any(product.columns)) on_left.push_back(condition);
    if (!has_any(product.rows)) on_right.push_back(condition);
  }
  product.left = guard(on_left, product.left, term.like(0));
  product.right = guard(on_right, product.right, term.like(0));
  return product;
}

std::optional<Product> in_half_precision(const Product& product) {
  const std::optional<Expr> left = narrowed(product.left);
  const std::optional<Expr> right = narrowed(product.right);
  if (product.dtype() != DType::F32 || !left || !right) return std::nullopt;
  return Product{*left, *right, product.batch, product.rows, product.columns, product.terms};
}

}  // namespace ferrule::gpu
