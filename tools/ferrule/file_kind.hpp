// Tells the files that the command takes apart, by their contents. A name counts only for a file
// that is none of them, and so decides no more than which error it gets.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace ferrule::cli {

enum class FileKind : uint8_t {
  Artifact,
  Folder,
  Firmware,  ///< A folder that `--emit c` wrote, or a manifest in it.
  Executable,
  Graph,
  Description,  ///< Of a composite kernel. Any JSON that is not a graph.
  Params,
  Source,  ///< Anything else: the compiler says whether it can read it.
};

FileKind identify(const std::filesystem::path& path);

/// Such as "a compiled model".
std::string_view name_of(FileKind kind);

/// Throws if `output` is the file `input`, under any name.
void refuse_to_overwrite(const std::filesystem::path& input, const std::filesystem::path& output);

}  // namespace ferrule::cli
