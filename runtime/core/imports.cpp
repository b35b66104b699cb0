#include "runtime/core/imports.hpp"

#include <elf.h>

#include <algorithm>
#include <new>
#include <utility>

#include "runtime/core/half.hpp"
#include "runtime/core/hooks.hpp"
#include "runtime/formats/symbols.hpp"

namespace ferrule::runtime {
namespace {

thread_local std::vector<SystemSymbol>* announced = nullptr;

int announce(const char* name, void* address) noexcept try {
  if (announced != nullptr) announced->push_back({name, address});
  return 0;
} catch (const std::bad_alloc&) {
  return -1;
}

bool is_import_of(std::string_view name, std::string_view variable) {
  return name == variable.substr(2);
}

void* function_named(std::string_view name, const std::vector<Hook>& hooks) {
  if (name == "__gnu_h2f_ieee") return reinterpret_cast<void*>(half_to_float);
  if (name == "__gnu_f2h_ieee") return reinterpret_cast<void*>(float_to_half);
  if (name == "TVMBackendRegisterSystemLibSymbol") return reinterpret_cast<void*>(announce);
  for (const Hook& hook : hooks) {
    if (is_import_of(name, hook.variable)) return hook.function;
  }
  return nullptr;
}

}  // namespace

std::optional<MappedFile> bind_imports(const MappedFile& library, bool is_ferrules) {
  const std::vector<formats::Symbol> symbols = formats::read_symbols(library.bytes());
  const std::vector<Hook> available = hooks(std::ranges::any_of(symbols, [](const auto& symbol) {
    return symbol.name == kBarrierVariable || is_import_of(symbol.name, kBarrierVariable);
  }));
  std::vector<std::byte> copy;
  for (const formats::Symbol& symbol : symbols) {
    void* function = symbol.is_defined ? nullptr : function_named(symbol.name, available);
    if (copy.empty() && (function != nullptr || (symbol.name == kCallVariable && !is_ferrules))) {
      copy = {library.bytes().begin(), library.bytes().end()};
    }
    if (function == nullptr) continue;
    // The dynamic loader looks no further for a hidden symbol, and does not move an absolute one.
    auto entry = formats::Reader(copy, symbol.position).read<Elf64_Sym>();
    entry.st_other = STV_HIDDEN;
    entry.st_shndx = SHN_ABS;
    entry.st_value = reinterpret_cast<uintptr_t>(function);
    formats::overwrite(copy, symbol.position, entry);
  }
  if (copy.empty()) return std::nullopt;
  return MappedFile::in_memory(copy, library.name());
}

SystemSymbolCollector::SystemSymbolCollector(std::vector<SystemSymbol>& symbols)
    : outer_(std::exchange(announced, &symbols)) {}

SystemSymbolCollector::~SystemSymbolCollector() { announced = outer_; }

}  // namespace ferrule::runtime
