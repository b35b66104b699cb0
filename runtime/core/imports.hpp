// Libraries that import the runtime's functions by name, as those for TVM's C runtime do.
//
// Exporting those names would put them in the way of any other runtime in the process, and would
// not reach a library once Python has loaded this one privately. Instead, a copy of the library is
// loaded, in which each such symbol is defined as the address of the function here.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "runtime/formats/files.hpp"

namespace ferrule::runtime {

/// That copy, or nothing if the file itself will do. A library that looks functions up is copied
/// too, since it keeps their handles, which mean nothing to another runtime that has the same file
/// open. Ferrule's own look up only the launch function, whose handle does.
std::optional<MappedFile> bind_imports(const MappedFile& library, bool is_ferrules);

/// A name and an address that a system library announces as it is loaded.
struct SystemSymbol {
  std::string name;
  void* address;
};

/// While one of these lives, it collects what is announced on its thread.
class SystemSymbolCollector {
 public:
  explicit SystemSymbolCollector(std::vector<SystemSymbol>& symbols);
  SystemSymbolCollector(const SystemSymbolCollector&) = delete;
  SystemSymbolCollector& operator=(const SystemSymbolCollector&) = delete;
  ~SystemSymbolCollector();

 private:
  std::vector<SystemSymbol>* outer_;
};

}  // namespace ferrule::runtime
