#include "schedule/gpu/planning.hpp"

#include <algorithm>
#include <bit>

namespace ferrule::gpu {

int Planning::offer_power(size_t stage, std::string name, int value, int most,
                          const std::string& meaning) const {
  return static_cast<int>(std::bit_floor(static_cast<uint64_t>(
      offer(stage, std::move(name), value, most, meaning + ", rounded down to a power of two"))));
}

std::optional<expr::Read> main_read(const Kernel& kernel, const Expr& value) {
  const std::vector<expr::Read> reads = reads_in(value);
  if (reads.empty()) return std::nullopt;
  return *std::ranges::max_element(reads, {}, [&](const expr::Read& read) {
    return typical(kernel.buffers[read.buffer].type.shape);
  });
}

int widest_lanes(const Kernel& kernel, const Expr& value) {
  int widest = 2;  // Sixteen lanes of bytes would take too many registers.
  for (const expr::Read& read : reads_in(value))
    widest = std::max(widest, size_of(kernel.buffers[read.buffer].type.dtype));
  return kVectorBytes / widest;
}

int dividing_lanes(const Shape& shape, int most) {
  const std::optional<int> axis = innermost_axis(shape);
  if (!axis) return 1;
  while (shape[*axis] % most != 0) most /= 2;
  return most;
}

Sum::Sum(const Stage& stage)
    : node(reduction_of(stage).value()),
      op(node.as<expr::Reduction>()->op),
      variables(node.as<expr::Reduction>()->variables),
      term(node.argument(0)) {}

int64_t typical(const Shape& shape) {
  double count = 1;
  for (const Sym& extent : shape)
    count *= static_cast<double>(std::max<int64_t>(estimate(extent), 1));
  return static_cast<int64_t>(std::min(count, static_cast<double>(kMaxElements)));
}

int64_t typical_terms(const Stage& stage) {
  return typical(joined(stage.domain, {terms_per_point(stage)}));
}

Indices leaves_of(const Shape& domain) {
  Indices leaves = axes_of(domain);
  std::erase(leaves, Sym(0));
  return leaves;
}

}  // namespace ferrule::gpu
