#include "tools/ferrule/file_kind.hpp"

#include <fmt/core.h>

#include <system_error>

#include "ferrule/error.hpp"
#include "runtime/formats/executable.hpp"
#include "runtime/formats/files.hpp"
#include "runtime/formats/json.hpp"
#include "runtime/formats/message.hpp"
#include "runtime/formats/model_files.hpp"
#include "tools/ferrule/firmware/manifest.hpp"

namespace ferrule::cli {

FileKind identify(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    const bool has_library = exists(path / formats::kKernelsFile, ignored);
    return has_library || list_manifests(path).empty() ? FileKind::Folder : FileKind::Firmware;
  }
  const MappedFile file(path);
  const std::string_view text = file.text();
  if (text.starts_with("\177ELF")) return FileKind::Artifact;
  if (text.starts_with("\xb7\x9c\x04\x05\x4f\x8d\xe5\xf7")) return FileKind::Params;
  if (formats::is_executable(file.bytes())) return FileKind::Executable;
  // TFLite's identifier follows an offset, whose bytes may look like the start of JSON.
  if (text.size() >= 8 && text.substr(4, 4) == "TFL3") return FileKind::Source;
  const size_t first = text.find_first_not_of(" \t\r\n\xef\xbb\xbf");  // And a byte-order mark.
  if (first != std::string_view::npos && text[first] == '{') {
    in_file(file.name(), [&] { formats::check_json_size(text); });
    if (is_manifest(text)) return FileKind::Firmware;
    const auto has = [&](std::string_view key) { return text.find(key) != std::string_view::npos; };
    const bool is_graph = (has(R"("nodes")") || has(R"("arg_nodes")")) && !has(R"("op_desc")");
    return is_graph ? FileKind::Graph : FileKind::Description;
  }
  const bool is_onnx = text.starts_with('\x08');  // The tag of its first field.
  const bool named_so = path.extension() == ".json" || path.extension() == ".info";
  return named_so && !is_onnx ? FileKind::Description : FileKind::Source;
}

std::string_view name_of(FileKind kind) {
  switch (kind) {
    case FileKind::Artifact: return "a compiled model";
    case FileKind::Folder: return "a folder";
    case FileKind::Firmware: return "C for firmware";
    case FileKind::Executable: return "a VM executable";
    case FileKind::Graph: return "a graph's JSON";
    case FileKind::Description: return "a composite description";
    case FileKind::Params: return "a params file";
    case FileKind::Source: break;
  }
  return "a source model";
}

void refuse_to_overwrite(const std::filesystem::path& input, const std::filesystem::path& output) {
  std::error_code ignored;
  if (std::filesystem::equivalent(input, output, ignored)) {
    throw Error(fmt::format("the output {} would overwrite the input", output.string()));
  }
}

}  // namespace ferrule::cli
