// The parts of a library that its checksum or its code keeps the bundle fuzzer from: its metadata,
// a GPU kernel's program, and the registry of its functions.
#include "runtime/formats/device_program.hpp"
#include "runtime/formats/files.hpp"
#include "runtime/formats/function_registry.hpp"
#include "runtime/formats/metadata.hpp"
#include "tests/fuzz/fuzz.hpp"

void ferrule::fuzz::test(std::span<const std::byte> input) {
  if (const auto metadata =
          unless_refused([&] { return formats::read_metadata(text_of(input)); })) {
    const std::string written = write_metadata(*metadata);
    require(write_metadata(formats::read_metadata(written)) == written);
  }
  if (const auto program = unless_refused([&] { return formats::read_device_program(input); })) {
    const std::vector<std::byte> written = write_device_program(*program);
    require(write_device_program(formats::read_device_program(written)) == written);
  }
  if (const auto names =
          unless_refused([&] { return formats::read_registry_names(text_of(input)); }))
    require(names->size() < input.size());
}
