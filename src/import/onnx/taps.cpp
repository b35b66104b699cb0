#include "import/onnx/taps.hpp"

#include "graph/layers.hpp"
#include "import/axes.hpp"
#include "import/extents.hpp"

namespace ferrule::onnx {

Value before_taps(Value x) { return with_axis(x, x.rank()); }

Value steps_like(Value model, const Sym& count) {
  return cast(iota(model.graph(), {count}, 0), model.dtype());
}

Taps linear_taps(Value position) {
  position = before_taps(position);
  const Value steps = steps_like(position, 2);
  const Value first = apply(Op::Floor, {position});
  const Value past = position - first;
  return {first + steps, where(equal(steps, 0), 1 - past, past)};
}

Value read_taps(Op op, Value x, Value images, const Shape& shape, const std::vector<Taps>& axes) {
  const int rank = static_cast<int>(shape.size());
  Shape domain = shape;
  for (const Taps& taps : axes) domain.push_back(taps.places.shape().back());
  require_within_limit(x.graph(), domain);

  std::vector<Value> picks{along_axis(images, 0, static_cast<int>(domain.size()))};
  Gather rule{{std::nullopt, Sym::axis(1, shape[1])}};
  Value weight = scalar_like(x, 1);
  Value is_inside = cast(weight, DType::Bool);
  for (int i = 0; i < std::ssize(axes); ++i) {
    const auto lined_up = [&](Value taps) {
      Shape own(taps.shape().begin(), taps.shape().end() - 1);
      own.resize(own.size() + axes.size(), 1);
      own.end()[i - std::ssize(axes)] = taps.shape().back();
      return reshape(taps, own);
    };
    const Value places = lined_up(axes[i].places);
    const Value fits =
        apply(Op::And, less_equal(0, places), less(places, size_like(places, x.extent(i + 2))));
    picks.push_back(cast(where(fits, places, 0), DType::I32));
    rule.indices.emplace_back();
    weight = weight * cast(lined_up(axes[i].weights), x.dtype());
    is_inside = apply(Op::And, is_inside, fits);
  }
  const Value terms = where(is_inside, gather(x, picks, domain, rule) * weight, 0);
  return reduce(op, terms, axes_from(rank, terms.rank()), false);
}

}  // namespace ferrule::onnx
