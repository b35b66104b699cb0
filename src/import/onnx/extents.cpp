#include "import/onnx/extents.hpp"

#include "graph/control.hpp"

namespace ferrule::onnx {

Sym extent_from(const Node& node, Value scalar, const std::string& name,
                const std::string& complaint) {
  const std::optional<std::vector<Sym>> known = node.sizes_if_known(scalar);
  if (!known) return read_sizes(scalar, name, complaint).front();
  const Sym& extent = known->front();
  if (extent.lowest() > kMaxElements) throw Error(complaint);
  require(node.graph(), {extent}, complaint);
  return shortened(node.graph(), extent);
}

void require_true(const Node& node, Value condition, const std::string& complaint) {
  const Value all =
      reduce(Op::Min, cast(condition, DType::I64), identity_order(condition.rank()), false);
  const std::optional<std::vector<Sym>> known = node.sizes_if_known(all);
  known ? require(node.graph(), {known->front() - 1}, complaint)
        : require_all(condition, complaint);
}

Value shaped_as(Value x, const Shape& shape, std::string_view role) {
  return conform(x, shape,
                 fmt::format("the shape {} of its {} must be {}", to_string(x.shape()), role,
                             to_string(shape)));
}

}  // namespace ferrule::onnx
