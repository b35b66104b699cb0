// Putting windows back where they came from.
#include "graph/sequential.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/window.hpp"

namespace ferrule::onnx {
namespace {

/// Each element of the image sums the taps that cover it.
Value columns_to_image(const Node& node) {
  Graph& graph = node.graph();
  Value columns = node.input(0);
  require_rank(columns, 3, "input");
  const Extents block = node.known_integers(2, "block_shape");
  const Sym channels =
      even_share(graph, columns.extent(1), element_count(block),
                 fmt::format("its input of shape {} does not hold blocks of {}",
                             to_string(columns.shape()), to_string(shape_of(block))));
  const Shape shape =
      joined({columns.extent(0), channels}, node.known_shape(1, "image_shape", block.size()));
  const Value image = zeros(graph, columns.dtype(), shape);
  const std::vector<WindowAxis> window = sliding_window(node, image, block, false).axes;
  Shape blocks;
  for (const WindowAxis& axis : window) blocks.push_back(axis.outputs);
  columns = shaped_as(columns, with_extent(columns.shape(), 2, product(blocks)), "input");
  columns = reshape(columns, joined(joined({shape[0], channels}, shape_of(block)), blocks));

  const Indices i = axes_of(shape);
  Indices taps{i[0], i[1]};
  Indices places;
  Shape extents;
  std::vector<Sym> on_a_stride;
  for (int k = 0; k < std::ssize(window); ++k) {
    // Without dilation, the taps that reach an element are a stride apart.
    const WindowAxis& axis = window[k];
    const int64_t apart = axis.dilation == 1 ? axis.stride : 1;
    const Sym position = i[k + 2] + axis.padding;
    extents.push_back(ceil_div(axis.taps, apart));
    taps.push_back(position % apart + Sym::axis(image.rank() + k, extents.back()) * apart);
    const Sym start = position - taps.back() * axis.dilation;
    places.push_back(start / axis.stride);
    if (axis.dilation > 1 && axis.stride > 1) on_a_stride.push_back(-(start % axis.stride));
  }
  Access access = Access::bounded(joined(taps, places), columns.shape());
  access.guards = joined(access.guards, on_a_stride);
  return reduce(columns, shape, {Op::Add, extents, access});
}

Value max_unpool(const Node& node) {
  const Value x = node.float_input(0);
  const Value indices = shaped_as(node.integer_input(1), x.shape(), "indices");
  const std::vector<WindowAxis> window = transposed_window(node, x, node.integers("kernel_shape"));
  Shape shape{x.extent(0), x.extent(1)};
  for (const WindowAxis& axis : window) shape.push_back(axis.outputs);
  // The indices count in the stated shape, which is that of the tensor that was pooled.
  if (node.has_input(2)) shape = node.known_shape(2, "output_shape", x.rank());
  const Value blank = zeros(node.graph(), x.dtype(), {product(shape)});
  return reshape(scatter(blank, x, {indices}, {{std::nullopt}}), shape);
}

}  // namespace

Family folding_operators() { return {{"Col2Im", columns_to_image}, {"MaxUnpool", max_unpool}}; }

}  // namespace ferrule::onnx
