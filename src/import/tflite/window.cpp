#include "import/tflite/window.hpp"

#include "import/tflite/node.hpp"

namespace ferrule::tflite {
namespace {

int64_t checked(const Sym& value, std::string_view role) {
  if (!value.is_constant() || value.value() < 1 || value.value() > kMaxWindowValue)
    fail("it has the {} {}, but that must be from 1 to {}", role, value, kMaxWindowValue);
  return value.value();
}

}  // namespace

std::vector<WindowAxis> sliding_window(Graph& graph, const Shape& image,
                                       const WindowOptions& options) {
  const schema::Padding padding{options.padding};
  if (padding != schema::Padding::SAME && padding != schema::Padding::VALID)
    fail("it has the padding number {}, which is neither SAME nor VALID", options.padding);
  std::vector<WindowAxis> window;
  for (size_t i = 0; i < options.taps.size(); ++i) {
    const Sym& extent = image.at(i + 1);
    const int64_t taps = checked(options.taps[i], "window extent");
    const int64_t stride = checked(options.strides[i], "stride");
    const int64_t dilation =
        options.dilations.empty() ? 1 : checked(options.dilations[i], "dilation");
    const int64_t span = (taps - 1) * dilation + 1;
    if (padding == schema::Padding::SAME) {
      const Sym outputs = ceil_div(extent, stride);
      window.push_back(
          {outputs, taps, stride, dilation, max((outputs - 1) * stride + span - extent, 0) / 2});
    } else {
      require(graph, {extent - span},
              fmt::format("the window spans {} along axis {}, but the image has only {}", span,
                          i + 1, extent));
      window.push_back({(extent - span) / stride + 1, taps, stride, dilation});
    }
  }
  return window;
}

}  // namespace ferrule::tflite
