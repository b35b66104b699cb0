#include "codegen/terms.hpp"

#include <algorithm>
#include <map>

namespace ferrule {
namespace {

/// The variables of deeper loops have higher numbers.
int depth_of(const Term& term) {
  int deepest = -1;
  any_leaf(Sym::sum({term}), [&](const Atom& leaf) {
    if (leaf.is_index()) deepest = std::max(deepest, leaf.number);
    return false;
  });
  return deepest;
}

}  // namespace

std::vector<Term> outermost_first(const Sym& expression) {
  std::multimap<int, const Term*> by_depth;
  for (const Term& term : expression.terms()) by_depth.emplace(depth_of(term), &term);

  std::vector<Term> terms;
  terms.reserve(by_depth.size());
  for (const auto& [depth, term] : by_depth) terms.push_back(*term);
  return terms;
}

}  // namespace ferrule
