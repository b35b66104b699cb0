// VM executables. One that is accepted can be listed, and survives being written for any version.
#include <cstring>

#include "runtime/formats/disassembly.hpp"
#include "runtime/formats/executable_json.hpp"
#include "runtime/formats/opcodes.hpp"
#include "runtime/formats/versions.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace ferrule::fuzz {
namespace {

/// Gives all that looks like an instruction its right hash, since no changed one would otherwise
/// reach the verifier.
std::vector<std::byte> with_right_hashes(formats::Bytes input) {
  constexpr size_t kWord = sizeof(int64_t);
  constexpr int64_t kMaxWords = 64;
  std::vector<std::byte> bytes(input.begin(), input.end());
  for (size_t at = 0; at + 3 * kWord <= bytes.size(); ++at) {
    formats::Reader reader(bytes, at);
    const auto count = reader.read<int64_t>();
    const auto hash = reader.read<uint64_t>();
    if (count < 2 || count > kMaxWords || hash >> 31 == 0) continue;
    if ((count - 1) * kWord > reader.remaining()) continue;
    std::vector<int64_t> words(count - 1);
    for (int64_t& word : words) word = reader.read<int64_t>();
    if (words[0] < 0 || words[0] > formats::kOpcodeCount) continue;
    formats::overwrite(bytes, at + kWord, formats::instruction_hash(words));
    at = reader.position() - 1;
  }
  return bytes;
}

void test_as_it_is(formats::Bytes input) {
  const auto executable = unless_refused([&] { return formats::read_executable(input); });
  if (!executable) return;
  require(describe_executable(*executable).ends_with('}'));
  require(executable->functions.empty() || !disassemble(*executable).empty());
  const std::vector<std::byte> written = write_executable(*executable);
  require(write_executable(formats::read_executable(written)) == written);
  for (const char* version : {"0.9.dev0", "0.19.0"}) {
    const auto converted = unless_refused([&] {
      formats::Executable copy = *executable;
      convert_to_version(copy, version);
      return write_executable(copy);
    });
    if (converted) require(formats::read_executable(*converted).version == version);
  }
}

}  // namespace

void test(std::span<const std::byte> input) {
  test_as_it_is(input);
  test_as_it_is(with_right_hashes(input));
}

}  // namespace ferrule::fuzz
