// The compiler's entry points for composite descriptions: one fused subgraph in JSON, compiled into
// one kernel. Link with Ferrule::compiler, and run the result with <ferrule/kernel.hpp>.
//
// Every function here may be called from several threads at once. Bad input throws ferrule::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferrule/compiler.hpp"

namespace ferrule {

/// A description: `{.path = "add.json"}` or `{.json = text}`.
struct KernelSource {
  std::filesystem::path path;  ///< Errors name it. It is read unless `json` is given.
  std::optional<std::string> json;
};

struct KernelOptions {
  /// As for a model, or auto: where the description's `process` says if possible, or else here.
  std::string target = "native";
  /// Overrides the schedule's choices, which lower_kernel lists.
  std::map<std::string, int64_t> attrs;
  /// Whether to use the cache on disk, which docs/kernels.md describes.
  bool cache = true;
  /// If not empty, a folder that receives the IR after each step, as text. In a batch, each kernel
  /// has a folder in it, named by its position.
  std::filesystem::path dump_ir;
  /// Called on the calling thread as a batch advances. An exception that it throws abandons it.
  std::function<void(const Progress&)> progress;
  /// Lets a GPU multiply float16 factors on its tensor cores.
  bool tensor_cores = false;
};

struct FERRULE_COMPILER_API CompiledKernel {
  std::vector<std::byte> library;  ///< The artifact.
  std::string name;                ///< The description's `op`.
  std::string target;              ///< What `native` or `auto` resolved to.
  std::string note;                ///< For the user, if `auto` could not follow `process`.
  uint64_t scratch_bytes = 0;      ///< What one call takes on one thread.
  bool from_cache = false;

  /// Writes the file atomically.
  void save(const std::filesystem::path& path) const;
};

FERRULE_COMPILER_API CompiledKernel compile_kernel(const KernelSource& source,
                                                   const KernelOptions& options = {});

/// Compiles on all the cores that the process may use. The error is that of the first bad source.
FERRULE_COMPILER_API std::vector<CompiledKernel> compile_kernels(
    std::span<const KernelSource> sources, const KernelOptions& options = {});

/// A number that the schedule chose, and that KernelOptions::attrs can set.
struct KernelChoice {
  std::string name;
  int64_t value = 0;
  int64_t least = 0;
  int64_t most = 0;
  std::string meaning;
};

struct LoweredKernel {
  std::string loops;  ///< The scheduled loops, as text.
  std::vector<KernelChoice> tuning;
  std::string note;  ///< As in CompiledKernel.
};

/// Stops before machine code.
FERRULE_COMPILER_API LoweredKernel lower_kernel(const KernelSource& source,
                                                const KernelOptions& options = {});

/// What a description declares, whether or not Ferrule can compile it.
struct KernelDescription {
  std::string name;
  std::string process;
  std::vector<std::string> assigned;  ///< The inputs that it updates in place.
  SourceDescription source;           ///< The outputs do not include the fake ones.
};

FERRULE_COMPILER_API KernelDescription describe_kernel(const KernelSource& source);

}  // namespace ferrule
