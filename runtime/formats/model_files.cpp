#include "runtime/formats/model_files.hpp"

#include <algorithm>
#include <system_error>
#include <unordered_set>

#include "runtime/formats/executable_json.hpp"
#include "runtime/formats/json.hpp"
#include "runtime/formats/late_bound.hpp"
#include "runtime/formats/mistakes.hpp"
#include "runtime/formats/module_blob.hpp"
#include "runtime/formats/symbols.hpp"

namespace ferrule::formats {
namespace {

namespace fs = std::filesystem;

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// The file of the usual name, or else the only one with the extension that `accepts` takes.
std::optional<fs::path> find_file(const fs::path& folder, const char* usual_name,
                                  std::string_view extension,
                                  bool (*accepts)(const fs::path&) = nullptr) {
  if (is_present(folder / usual_name)) return folder / usual_name;
  std::optional<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    const fs::path& path = it->path();
    std::error_code ignored;
    if (!path.native().ends_with(extension) || !it->is_regular_file(ignored) ||
        (accepts != nullptr && !accepts(path))) {
      continue;
    }
    if (found) {
      refuse("either ", std::min(*found, path).native(), " or ", std::max(*found, path).native(),
             " could be the model's; name the right one ", usual_name);
    }
    found = path;
  }
  return found;
}

bool is_graph_file(const fs::path& path) {
  return MappedFile(path).text().find(R"("arg_nodes")") != std::string_view::npos;
}

ModelFiles open_library(MappedFile library) {
  ModelFiles files{library.name(), std::make_shared<const MappedFile>(std::move(library))};
  const Bytes bytes = files.library->bytes();
  in_file(files.name, [&] {
    refuse_lfs_pointer(text_of(bytes), "a compiled model");
    files.header = read_header(bytes);
    if (!files.header) return;
    files.metadata = read_metadata(text_of(files.header->level().metadata.of(bytes)));
    files.module_name = files.metadata->name;
  });
  return files;
}

/// It takes the place of the library's own model, whose parameters suit only the same graph.
void read_folders_graph(const fs::path& path, ModelFiles& files) {
  const MappedFile file(path);
  Graph graph = in_file(file.name(), [&] { return read_graph(file.text()); });
  if (files.graph && write_graph(*files.graph) != write_graph(graph)) files.params.clear();
  files.graph = std::move(graph);
  files.executable.reset();
}

/// They take the place of the library's own of the same names.
void read_folders_params(const fs::path& path, ModelFiles& files) {
  const auto& file = files.weights_file = std::make_shared<MappedFile>(path);
  std::vector<Param> params = in_file(file->name(), [&] { return read_params(file->bytes()); });
  std::unordered_set<std::string_view> names;
  for (const Param& param : params) names.insert(param.name);
  std::erase_if(files.params, [&](const Param& param) { return names.contains(param.name); });
  for (Param& param : params) files.params.push_back(std::move(param));
}

void read_folders_bytecode(const fs::path& path, ModelFiles& files) {
  const auto& code = files.weights_file = std::make_shared<MappedFile>(path);
  files.executable = in_file(code->name(), [&] { return read_executable(code->bytes(), code); });
  files.graph.reset();
  files.params.clear();
}

/// The late-bound constants resolve into the weights section, of which nothing is read here.
Executable read_artifacts_bytecode(Bytes code, const ModelFiles& files) {
  const Bytes section = files.header->weights.of(files.library->bytes());
  std::vector<Param> weights;
  for (const auto& [name, type, offset] : files.metadata->weights) {
    weights.push_back({name, type, Region{offset, type.bytes()}.of(section)});
  }
  Executable executable = read_executable(code, files.library);
  bind_late_bound(executable, weights, files.library);
  executable.layout.checksums = true;  // Should they ever move to a file of their own.
  return executable;
}

/// Empty if the library has none. A system library may put a prefix before the symbol's name.
Bytes module_blob_of(const ModelFiles& files) {
  const Bytes library = files.library->bytes();
  if (files.header) return files.header->level().module_blob.of(library);
  for (const Symbol& symbol : read_symbols(library)) {
    if (symbol.is_defined && symbol.name.ends_with("__tvm_dev_mblob")) {
      return mapped_from(library, symbol.address);
    }
  }
  return {};
}

/// Reads the graph or the bytecode that is in the library itself, if any is.
void read_carried_model(ModelFiles& files) {
  in_file(files.library->name(), [&] {
    const Bytes blob = module_blob_of(files);
    std::optional<ModuleBlob> module = blob.empty() ? std::nullopt : read_module_blob(blob);
    if (!module) return;
    if (module->executable) {
      files.executable = files.header ? read_artifacts_bytecode(*module->executable, files)
                                      : read_executable(*module->executable, files.library);
    } else {
      files.graph = read_graph(module->graph_json);
      files.params = std::move(module->params);
      files.module_name = std::move(module->name);
    }
  });
}

ModelFiles open_folder(const fs::path& folder) {
  const fs::path library = folders_library(folder);
  if (!is_present(library) && is_present(folder / kObjectFile)) {
    refuse(folder.native(), " holds an object for the C runtime, which only a linker can use; its ",
           kGraphFile, " and ", kParamsFile, " can be inspected");
  }
  ModelFiles files = open_library(MappedFile(library));
  files.name = folder.string();
  files.is_folder = true;
  // A library of Ferrule's says which of the two it is for.
  const bool is_bytecode = files.metadata && files.metadata->is_bytecode;
  const bool is_graph = files.metadata && !is_bytecode;
  const auto graph =
      is_bytecode ? std::nullopt : find_file(folder, kGraphFile, ".json", is_graph_file);
  const auto code = is_graph || graph ? std::nullopt : find_file(folder, kCodeFile, ".ro");
  read_carried_model(files);
  if (graph) read_folders_graph(*graph, files);
  if (code) read_folders_bytecode(*code, files);
  if (const auto params = files.graph ? find_file(folder, kParamsFile, ".params") : std::nullopt)
    read_folders_params(*params, files);
  if (!files.graph && !files.executable) {
    refuse("cannot read ", (folder / (is_bytecode ? kCodeFile : kGraphFile)).native(),
           files.metadata ? "" : text(" or ", kCodeFile), ": No such file or directory");
  }
  const auto is_late = [](const auto& constant) { return constant.late_bound.has_value(); };
  if (files.executable && std::ranges::any_of(files.executable->constants, is_late)) {
    load_late_bound(*files.executable, folder / kLateBoundFile);
  }
  return files;
}

/// Adds a string to the items of a JSON array.
void add_item(std::string& items, std::string_view item) {
  items += text(items.empty() ? "" : ", ", json_string(item));
}

std::string describe_header(const Header& header) {
  const Level& chosen = header.level();
  std::string features;
  for (const std::string& feature : chosen.features) add_item(features, feature);
  std::string levels;
  for (const Level& level : header.levels) add_item(levels, level.target);
  return text(R"({"version": )", header.version, R"(, "file_bytes": )", header.file_bytes,
              R"(, "target": )", json_string(chosen.target), R"(, "features": [)", features,
              R"(], "levels": [)", levels, "]}");
}

}  // namespace

ModelFiles ModelFiles::open(const fs::path& path) {
  std::error_code reported_by_opening;
  if (fs::is_directory(path, reported_by_opening)) return open_folder(path);
  return open(MappedFile(path));
}

ModelFiles ModelFiles::open(MappedFile library) {
  ModelFiles files = open_library(std::move(library));
  read_carried_model(files);
  return files;
}

void ModelFiles::finish_loading() {
  library->evict();
  if (weights_file) weights_file->evict();
  params.clear();
  weights_file.reset();
}

std::string ModelFiles::describe() const {
  const char* whole = header ? "artifact" : "bundle";
  const char* alone = is_kernel() ? "composite kernel" : graph || executable ? whole : "kernels";
  return text(R"({"format": )", json_string(is_folder ? "tvm" : alone), R"(, "header": )",
              header ? describe_header(*header) : "null", R"(, "metadata": )",
              header ? text_of(header->level().metadata.of(library->bytes())) : "null",
              R"(, "graph": )", graph ? write_graph(*graph) : "null", R"(, "executable": )",
              executable ? describe_executable(*executable) : "null", "}");
}

fs::path folders_library(const fs::path& folder) {
  return find_file(folder, kKernelsFile, ".so").value_or(folder / kKernelsFile);
}

bool holds_kernel(const fs::path& path) try {
  return open_library(MappedFile(path)).is_kernel();
} catch (const Error&) {
  return false;
}

}  // namespace ferrule::formats
