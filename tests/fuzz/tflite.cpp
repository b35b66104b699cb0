// TFLite models, with their batch fixed and free.
#include "import/tflite/import.hpp"
#include "tests/fuzz/imported.hpp"

void ferrule::fuzz::test(std::span<const std::byte> input) {
  if (!is_tflite(input) || !unless_refused([&] { return describe_tflite(input); })) return;
  test_import([&] { return import_tflite(input, {.frees_batch = input.size() % 8 == 0}); });
}
