// An executable with the library that has its kernels, as the files that hold them give it.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "runtime/core/library.hpp"
#include "runtime/formats/executable.hpp"
#include "runtime/formats/model_files.hpp"
#include "runtime/vm/program.hpp"

namespace ferrule::runtime::vm {

/// A library that has been checked but not loaded. Ferrule need not have built it.
using LibraryFile = std::shared_ptr<const formats::ModelFiles>;

/// Of a file or of a folder.
LibraryFile open_library(const std::filesystem::path& path);
LibraryFile open_library(MappedFile file);

struct Module {
  /// Reads a `code.ro` or a `.VMExecutable` file from a copy, so that it may then be written over.
  static Module read(formats::Bytes file, LibraryFile library = nullptr);

  /// Empty if the library carries no bytecode.
  static std::optional<Module> within(const LibraryFile& library);

  formats::Executable executable;
  LibraryFile library;  ///< May be null.
};

/// The metadata is null for a library that Ferrule did not build. `chosen` is the user's GPU.
Kernels kernels_of(const Library& library, const formats::Metadata* metadata, DLDevice chosen);

}  // namespace ferrule::runtime::vm
