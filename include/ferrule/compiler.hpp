// Ferrule's compiler: a trained model in, native code out. Link with Ferrule::compiler.
//
// Every function here may be called from several threads at once. Bad input throws ferrule::Error.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/error.hpp"
#include "ferrule/external.hpp"

namespace ferrule {

enum class Executor : uint8_t {
  Auto,  ///< The graph executor if the model is static.
  Graph,
  Vm,
};

enum class Format : uint8_t {
  Artifact,  ///< One shared library with the kernels, the graph and the weights.
  Tvm,       ///< A folder with kernels.so, graph.json and params.bin, or with code.ro.
  Object,    ///< A folder with kernels.o, graph.json and params.bin, for the C runtime.
  C,         ///< A folder of C99 for firmware, whose header declares one function.
};

struct Progress {
  std::string_view phase;  ///< Such as "importing" or "generating kernels".
  size_t done = 0;
  size_t total = 0;  ///< Zero where the phase has no steps to count.
};

struct CompileOptions {
  /// native, x86-64-v2, x86-64-v3, x86-64-v4 or aarch64. An object may also be for cortex-m4.
  /// C is for cortex-m4, cortex-m55 or c, which is portable and is what native means there.
  /// An artifact may be for several levels, as in "x86-64-v2,x86-64-v3", and loading then picks the
  /// highest that the CPU has. A GPU is opencl, cuda or such as cuda:sm_90, and its host is native
  /// unless one follows, as in "cuda+x86-64-v3".
  std::string target = "native";
  /// Fixes the shapes of inputs, by name.
  std::map<std::string, std::vector<int64_t>> shapes;
  /// Turns inputs into weights, by name. The tensors are compact and in host memory.
  std::map<std::string, DLTensor> constants;
  Executor executor = Executor::Auto;
  Format format = Format::Artifact;
  /// The module's name, which prefixes the symbols of its kernels.
  std::string name = "default";
  /// If not empty, a folder that receives the IR after each step, as text.
  std::filesystem::path dump_ir;
  /// Called on the calling thread. An exception that it throws abandons the compilation.
  std::function<void(const Progress&)> progress;
  /// Inputs that an instance of the model keeps between runs, and the output that replaces each.
  std::map<std::string, std::string> state;
  /// Puts a folder's weights in its library or object, as an artifact's are, and none in
  /// params.bin.
  bool link_params = false;
  /// Back ends that take over operators. Earlier ones choose first, and registered ones last.
  std::vector<external::Backend> backends;
  /// If not empty, the version of TVM whose VM is to run a folder's bytecode, such as "0.14.0".
  std::string tvm_version;
  /// Fills CompiledModel::parts for the graph executor. They hold a copy of the weights.
  bool keep_parts = false;
  /// Lets convolutions use Winograd's filters, with which an output's rounding error depends on the
  /// inputs near its window too.
  bool winograd = true;
  /// Lets a GPU multiply float16 factors on its tensor cores.
  bool tensor_cores = false;
  /// Puts nodes of the source model on the "cpu" or the "gpu". Each goes by its name, or by a
  /// pattern as a shell has them, and the last pair that matches a node counts.
  std::vector<std::pair<std::string, std::string>> placement;
  /// If not zero, the most bytes that the arena of Format::C may take.
  uint64_t ram_limit = 0;
};

/// With several levels, `target` lists them, `weight_bytes` covers all, and the rest is the
/// lowest's.
struct CompileSummary {
  std::string target;  ///< What `native` resolved to.
  size_t kernels = 0;  ///< Distinct kernels.
  size_t calls = 0;    ///< Kernel calls in one run.
  uint64_t weight_bytes = 0;
  uint64_t arena_bytes = 0;
  uint64_t workspace_bytes = 0;  ///< The most scratch memory that one kernel takes on one thread.
  /// Graph or Vm. With Vm, memory depends on the inputs, and the last two sizes are zero.
  Executor executor = Executor::Graph;
  size_t instructions = 0;  ///< Of bytecode.
  // A GPU's share of the figures above.
  size_t gpu_calls = 0;
  uint64_t gpu_weight_bytes = 0;
  uint64_t gpu_arena_bytes = 0;
  size_t copies = 0;  ///< The steps that move a tensor between a GPU and its host.
};

/// A kernel, or the whole graph. A kernel's figures are for one call.
struct CompiledFunction {
  std::string symbol;
  std::string loops;  ///< The loop IR, as text. Empty for the graph and for external code.
  uint64_t flops = 0;
  uint64_t io_bytes = 0;
  uint64_t constant_bytes = 0;
  /// The scratch memory that it takes on one thread. The graph's includes its arena.
  uint64_t workspace_bytes = 0;
};

struct CompiledModel;

/// What the code generator made of a static model, before it became files.
struct GraphParts {
  CompiledFunction main;
  std::vector<CompiledFunction> kernels;
  std::map<std::string, int64_t> storage_ids;  ///< Of the parameters, by name.
  /// Links the same kernels into the files of any format. The flag is CompileOptions::link_params.
  std::function<CompiledModel(Format, bool)> package;
};

/// The files of a compiled model, in memory.
struct FERRULE_COMPILER_API CompiledModel {
  Format format = Format::Artifact;
  std::vector<std::byte> library;  ///< The artifact, kernels.so or kernels.o.
  std::string graph_json;
  std::vector<std::byte> params;  ///< params.bin. Empty for an artifact, which holds its weights.
  CompileSummary summary;
  std::vector<std::byte> code;  ///< code.ro, in place of the graph and params of a folder.
  std::vector<std::filesystem::path> external_data;  ///< The files that held the source's weights.
  std::vector<external::Module> external_modules;    ///< What back ends handed back.
  std::shared_ptr<const GraphParts> parts;           ///< See CompileOptions::keep_parts.
  std::map<std::string, std::string> sources;        ///< All the files of Format::C, by name.

  /// Writes the file or the folder atomically.
  void save(const std::filesystem::path& path) const;
};

/// Compiles the ONNX or TFLite model in a file. External weights are looked up beside it.
FERRULE_COMPILER_API CompiledModel compile(const std::filesystem::path& path,
                                           const CompileOptions& options = {});

/// Compiles a model held in memory, which must contain its weights.
FERRULE_COMPILER_API CompiledModel compile(std::span<const std::byte> model,
                                           const CompileOptions& options = {});

struct SourceTensor {
  std::string name;
  std::string dtype;               ///< NumPy's name for the element type.
  std::vector<std::string> shape;  ///< Each extent is a number or the name of a free size.
  /// Of a quantised tensor, whose element q stands for `scale * (q - zero_point)`: one of
  /// each, or one for each channel. Otherwise they are empty.
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
};

/// What a source model declares, whether or not Ferrule can compile it.
struct SourceDescription {
  std::string format;  ///< Such as "ONNX, opset 18".
  std::string producer;
  std::vector<SourceTensor> inputs;
  std::vector<SourceTensor> outputs;
  std::map<std::string, size_t> operators;  ///< How many nodes use each operator.
  std::vector<std::string> unsupported;     ///< The operators among them that Ferrule lacks.
  uint64_t weight_bytes = 0;
};

FERRULE_COMPILER_API SourceDescription describe_source(const std::filesystem::path& path);

}  // namespace ferrule
