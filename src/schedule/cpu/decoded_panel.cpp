#include "schedule/cpu/decoded_panel.hpp"

namespace ferrule::cpu {
namespace {

/// The weights that share a byte are written out, so that their shifts are constants.
constexpr int64_t kMaxUnrolled = 4;

void for_each_term(loops::Builder& builder, const Indices& variables, const Indices& outer,
                   const std::function<void(const Indices&)>& body) {
  if (outer.size() == variables.size()) return body(outer);
  const auto go_on = [&](const Sym& index) {
    for_each_term(builder, variables, joined(outer, {index}), body);
  };
  const int64_t extent = variables[outer.size()].atom()->extent().value();
  if (outer.size() + 1 < variables.size() || extent > kMaxUnrolled)
    return builder.loop("decode", extent, go_on);
  for (int64_t index = 0; index < extent; ++index) go_on(index);
}

}  // namespace

Expr decode_panel(const Vectorizer& vectorizer, const Plan& plan, const Stage& stage,
                  const Expr& pass, const std::vector<Point>& points) {
  const Indices& variables = pass.as<expr::Reduction>()->variables;
  const Expr& term = pass.argument(0);
  const Sym column = axes_of(stage.domain)[plan.lane_axis.value()];
  const Stage decoding{.buffer = plan.decoded_panel.value(),
                       .position = {flatten(variables, extents_of_leaves(variables)),
                                    column % (plan.lanes * plan.vectors)},
                       .value = term.argument(1)};
  for_each_term(vectorizer.builder(), variables, {}, [&](const Indices& indices) {
    std::vector<Point> weights;
    weights.reserve(points.size());
    for (const Point& point : points) weights.push_back(point.with(variables, indices));
    vectorizer.compute({&decoding, 1}, weights);
  });
  const Expr decoded(pass.dtype(), expr::Read{decoding.buffer, decoding.position});
  return {pass.dtype(), pass.kind(), {term.argument(0) * decoded}};
}

}  // namespace ferrule::cpu
