// The manifests of firmware. In one that is accepted, every reference is in range.
#include "tools/ferrule/firmware/manifest.hpp"

#include "runtime/formats/files.hpp"
#include "tests/fuzz/fuzz.hpp"

void ferrule::fuzz::test(std::span<const std::byte> input) {
  using cli::Manifest;
  const auto manifest = unless_refused([&] { return cli::parse_manifest(text_of(input)); });
  if (!manifest) return;
  const auto is_inside = [&](const std::optional<Manifest::Range>& range) {
    return !range || (range->offset <= manifest->arena_bytes &&
                      range->bytes <= manifest->arena_bytes - range->offset);
  };
  for (const Manifest::Tensor& tensor : manifest->tensors) require(is_inside(tensor.range));
  for (const Manifest::Step& step : manifest->steps) {
    require(!step.layers.empty() && is_inside(step.scratch));
    for (const Manifest::Layer& layer : step.layers) {
      require(layer.output < manifest->tensors.size());
      for (const size_t tensor : layer.inputs) require(tensor < manifest->tensors.size());
    }
  }
}
