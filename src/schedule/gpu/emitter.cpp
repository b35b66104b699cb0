#include "schedule/gpu/emitter.hpp"

namespace ferrule::gpu {

int Emitter::add_shared(const std::string& name, DType dtype, int64_t count) {
  const auto buffer = static_cast<int>(function_.buffers.size());
  function_.buffers.push_back(
      {fmt::format("{}{}", name, buffer), {dtype, {count}}, loops::Buffer::Scope::Block});
  return buffer;
}

bool Emitter::is_stored(const Stage& stage) const {
  return function_.buffers[stage.buffer].scope != loops::Buffer::Scope::Unused;
}

Sym Emitter::inside(const std::string& name, const Sym& value, const Sym& extent) {
  return always_below(value, extent) ? value : builder.bind(name, builder.index(value), extent);
}

Sym Emitter::clamped(const std::string& name, const Sym& value, const Sym& extent) {
  if (always_below(value, extent)) return value;
  return builder.bind(name, builder.index(min(value, extent - 1)), extent);
}

Indices Emitter::unflattened(const Sym& block, const Shape& blocks) {
  Indices indices = unflatten(block, blocks);
  for (size_t axis = 0; axis < blocks.size(); ++axis)
    indices[axis] = builder.bind("tile", builder.index(indices[axis]), blocks[axis]);
  return indices;
}

Temp Emitter::where(const Sym& condition, Temp value, Scalar fill, int step) {
  if (always_at_most(int64_t{step} * (value.lanes - 1), condition)) return value;
  return builder.apply(
      Op::Select, value.dtype,
      {builder.mask(condition, -step, step == 0 ? 1 : value.lanes), value, builder.literal(fill)});
}

Point spread(const Point& point, const Indices& leaves, const Sym& vector, int lanes) {
  Shape shape = extents_of_leaves(leaves);
  if (lanes == 1) return point.with(leaves, unflatten(vector, shape));
  Lanes run{vector * lanes, lanes};
  Indices indices;
  if (!shape.empty() && shape.back() % lanes == 0) {
    shape.back() = shape.back() / lanes;
    indices = unflatten(vector, shape);
    indices.back() = indices.back() * lanes + run.lane();
  } else {
    indices = unflatten(run.index(), shape);
    if (const Sym count = product(shape); count % lanes != 0 && !always_below(run.index(), count))
      run.active = {count - 1 - run.index()};
  }
  Point result = point.with(leaves, indices);
  result.lanes = run;
  return result;
}

}  // namespace ferrule::gpu
