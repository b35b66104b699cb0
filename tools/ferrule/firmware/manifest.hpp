// N.json, in which `--emit c` describes a model's signature, steps and memory plan. It is
// untrusted: once it is read, every number that refers to a tensor, a step or the arena is in
// range.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/compiler.hpp"
#include "runtime/formats/tensor_type.hpp"

namespace ferrule::cli {

struct Manifest {
  struct Quantization {
    float scale = 0;
    int64_t zero_point = 0;
  };

  struct Port {
    std::string name;
    formats::TensorType type;
    size_t tensor = 0;
    std::optional<Quantization> quantization;
  };

  /// A part of the arena.
  struct Range {
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  struct Tensor {
    formats::TensorType type;
    std::optional<Range> range;  ///< If it is in the arena.
    size_t first = 0;            ///< The steps in which it is there, both included.
    size_t last = 0;
    uint64_t rows = 0;  ///< If not zero, only so many are kept, in a ring.
  };

  struct Layer {
    std::string kind;
    std::string function;
    std::vector<std::string> sources;
    std::vector<size_t> inputs;
    size_t output = 0;
    uint64_t weight_bytes = 0;
    uint64_t operations = 0;

    /// Its source nodes, or else its function.
    std::vector<std::string> names() const {
      return sources.empty() ? std::vector{function} : sources;
    }
  };

  struct Step {
    std::vector<Layer> layers;  ///< At least one.
    std::optional<Range> scratch;

    bool runs_by_rows() const { return layers.size() > 1; }
  };

  std::string name;    ///< A C identifier.
  std::string target;  ///< One that is_firmware_target.
  uint64_t arena_bytes = 0;
  uint64_t weight_bytes = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> errors;  ///< What each status means, from 1 on.
  std::vector<Tensor> tensors;
  std::vector<Step> steps;
};

/// Whether the text says that it is a manifest, however damaged the rest may be.
bool is_manifest(std::string_view text);

/// The manifests in a folder, in order.
std::vector<std::filesystem::path> list_manifests(const std::filesystem::path& folder);

/// `path` itself if it is a file, or else the folder's one manifest.
std::filesystem::path find_manifest(const std::filesystem::path& path);

Manifest parse_manifest(std::string_view json);
Manifest read_manifest(const std::filesystem::path& path);

/// Of a model in Format::C that was compiled under this name.
Manifest manifest_of(const CompiledModel& model, const std::string& name);

}  // namespace ferrule::cli
