// Composite descriptions.
#include "import/composite/import.hpp"
#include "runtime/formats/files.hpp"
#include "tests/fuzz/imported.hpp"

void ferrule::fuzz::test(std::span<const std::byte> input) {
  const auto description =
      unless_refused([&] { return composite::read_description(text_of(input)); });
  if (!description) return;
  require(!fingerprint(*description).empty());
  test_import([&] { return import_description(*description); });
}
