// The computations that a compiled model is compared with.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "driver/verify/checkpoints.hpp"
#include "driver/verify/compare.hpp"
#include "ferrule/verify.hpp"
#include "import/options.hpp"

namespace ferrule {

/// By the positions of their checkpoints.
using Readings = std::map<size_t, Tensors>;

/// Runs a model whose outputs are these checkpoints, with `fed` as further inputs.
Readings take_readings(const ModelRunner& run, std::span<const std::byte> model,
                       const Selection& outputs, const Readings& fed = {});

/// One rounding that goes the other way would grow through the layers after it, and hide any real
/// fault. So a reference goes on from the compiled model's roundings, and not from its own.
struct Reference {
  Selection outputs;  ///< The checkpoints that it can give.
  Selection fed;      ///< The rounded ones among them, which it needs.
  std::function<Readings(const Readings& fed)> compute;
};

/// The nodes as they were imported, each stored, with no pass that moves or regroups arithmetic.
Reference unoptimized_reference(const Graph& graph, const std::vector<Checkpoint>& checkpoints,
                                const CompileOptions& options, const ModelRunner& run);

/// The source itself, for another engine. `tensors` gives the nodes of its named tensors.
Reference onnx_reference(const Graph& graph, const std::vector<Checkpoint>& checkpoints,
                         std::span<const std::byte> source, const NamedNodes& tensors,
                         const ModelRunner& run);

}  // namespace ferrule
