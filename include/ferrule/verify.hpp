// Checks a compiled model against a plainer computation of its source. Link with Ferrule::compiler.
//
// The compiler runs no code, so the caller lends it a way to. `ferrule verify` is one such caller.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "ferrule/compiler.hpp"

namespace ferrule {

/// Takes a compact tensor in host memory, with the position of its output. An output that is a
/// container gives each of its tensors in turn.
using OutputReceiver = std::function<void(size_t output, const DLTensor& tensor)>;

/// Runs a model on the inputs under test, which are the same in every call, and on `more_inputs`.
using ModelRunner =
    std::function<void(std::span<const std::byte> model,
                       const std::map<std::string, DLTensor>& more_inputs, const OutputReceiver&)>;

struct VerifyOptions {
  ModelRunner run_artifact;
  /// If set, the reference is this, which gets an ONNX model. Otherwise it is unoptimised code.
  ModelRunner run_onnx;
  /// The error allowed in a float, over its own magnitude plus the mean one of its tensor. Zero
  /// chooses it by the model's types.
  double tolerance = 0;
};

struct Verdict {
  struct Difference {
    std::string node;    ///< Of the source model.
    std::string detail;  ///< Such as "3 of 1000 elements differ; ...".
    /// Whether it shows only where the node is fused with those before it.
    bool needs_fusion = false;
  };

  std::optional<Difference> difference;  ///< The first, if the outputs differ.
  double tolerance = 0;
  double largest_error = 0;  ///< In the outputs' floats, measured as the tolerance is.
  size_t roundings = 0;      ///< Elements that were rounded the other way, as is allowed.
};

/// `options` have no back ends.
FERRULE_COMPILER_API Verdict verify_source(const std::filesystem::path& path,
                                           const CompileOptions& options, const VerifyOptions& how);

}  // namespace ferrule
