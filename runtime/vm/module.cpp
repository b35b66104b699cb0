#include "runtime/vm/module.hpp"

#include <system_error>
#include <vector>

#include "runtime/core/memory.hpp"

namespace ferrule::runtime::vm {

using formats::ModelFiles;

LibraryFile open_library(const std::filesystem::path& path) {
  std::error_code reported_by_opening;
  if (!is_directory(path, reported_by_opening)) return open_library(MappedFile(path));
  return std::make_shared<ModelFiles>(ModelFiles::open(path));
}

LibraryFile open_library(MappedFile file) {
  if (!file.text().starts_with(ELFMAG)) refuse(file.name(), ": it is not a shared library");
  return std::make_shared<ModelFiles>(ModelFiles::open(std::move(file)));
}

Module Module::read(formats::Bytes file, LibraryFile library) {
  if (text_of(file).starts_with(ELFMAG))
    refuse("it is a shared library, not a VM executable; open it as one");
  const auto copy = std::make_shared<std::vector<std::byte>>(file.begin(), file.end());
  return {formats::read_executable(*copy, copy), std::move(library)};
}

std::optional<Module> Module::within(const LibraryFile& library) {
  if (!library->executable) return std::nullopt;
  return Module{*library->executable, library};
}

Kernels kernels_of(const Library& library, const formats::Metadata* metadata, DLDevice chosen) {
  const auto find = [&library](const std::string& name) { return library.function(name); };
  if (metadata == nullptr) return {find, kAlignment};
  return {
      find,     1,     metadata->cost.shared_workspace_bytes, metadata->cost.thread_workspace_bytes,
      metadata, chosen};
}

}  // namespace ferrule::runtime::vm
