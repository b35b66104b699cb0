#include "emit/kernel_library.hpp"

#include "codegen/identifiers.hpp"
#include "emit/library.hpp"

namespace ferrule {
namespace {

bool can_be_exported(std::string_view name) {
  return !name.empty() && name.find('\0') == std::string_view::npos && !name.starts_with("__TVM") &&
         !name.starts_with("__tvm_") && name != "_lookup_linked_param";
}

}  // namespace

std::string object_symbol(std::string_view name) {
  if (name.empty()) return "kernel";
  std::string symbol(name);
  for (char& c : symbol) {
    if (!is_identifier_part(c)) c = '_';
  }
  if (!is_letter(symbol[0])) symbol[0] = 'k';
  return symbol;
}

std::vector<std::byte> package_kernel(formats::Metadata metadata,
                                      const std::vector<std::byte>& object, const Target& target) {
  const std::string symbol = object_symbol(metadata.name);
  const std::string exported = can_be_exported(metadata.name) ? metadata.name : symbol;
  metadata.kernels = {{exported, metadata.cost, {}, target.gpu.has_value()}};
  if (target.gpu) metadata.device_type = target.gpu->type;
  metadata.device_architecture = oldest_architecture(target);
  return build_library({.objects = {object},
                        .levels = {{target, write_metadata(metadata)}},
                        .renaming = {symbol, exported}});
}

}  // namespace ferrule
