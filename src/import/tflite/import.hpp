// Reads TFLite models into the graph IR. Bad input throws Error, with a message in the model's own
// names that the caller can put after the name of the file.
#pragma once

#include <cstddef>
#include <span>

#include "ferrule/compiler.hpp"
#include "graph/graph.hpp"
#include "import/options.hpp"

namespace ferrule {

/// Whether the bytes have TFLite's file identifier.
bool is_tflite(std::span<const std::byte> model);

Graph import_tflite(std::span<const std::byte> model, const ImportOptions& options);

/// Accepts the operators and types that `import_tflite` refuses.
SourceDescription describe_tflite(std::span<const std::byte> model);

}  // namespace ferrule
