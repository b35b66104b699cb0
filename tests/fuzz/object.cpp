// The objects that back ends and custom operators hand over.
#include "external/object.hpp"

#include "tests/fuzz/fuzz.hpp"

void ferrule::fuzz::test(std::span<const std::byte> input) {
  static const Target target = find_target("native");
  const auto symbols = unless_refused([&] { return read_symbols(input, target); });
  if (!symbols) return;
  const auto renamed = unless_refused([&] {
    return rename_symbols(input, [](const ObjectSymbol& symbol) { return "new_" + symbol.name; });
  });
  // Its sections may overlap, so that what is written in one damages another.
  if (renamed) unless_refused([&] { return read_symbols(*renamed, target); });
}
