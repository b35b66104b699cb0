// Reads ONNX models into the graph IR. Bad input throws Error, with a message in the model's own
// names that the caller can put after the name of the file.
#pragma once

#include <cstddef>
#include <span>

#include "ferrule/compiler.hpp"
#include "graph/graph.hpp"
#include "import/options.hpp"

namespace ferrule {

Graph import_onnx(std::span<const std::byte> model, const ImportOptions& options);

/// Reads no external data, and accepts operators, types and opsets that `import_onnx` refuses.
SourceDescription describe_onnx(std::span<const std::byte> model);

}  // namespace ferrule
