// Takes libFuzzer's place in an ordinary build, which has no coverage to steer by. It gives a
// fuzzer each file, and then seeded changes to them.
//
// Usage: fuzz_NAME CHANGES LAST FILE... The input in hand is kept in LAST, for when one fails. It
// prints how many of the files were accepted as they are.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "runtime/formats/files.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
extern "C" [[gnu::weak]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room,
                                                        unsigned seed);

namespace ferrule::fuzz {
extern bool has_accepted;
}

namespace {

size_t below(size_t bound) {
  static std::mt19937
      random;  // NOLINT(bugprone-random-generator-seed): each run is to be the same.
  return random() % bound;
}

}  // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t /*room*/) {
  constexpr std::array<uint8_t, 8> kTelling{0, 1, 0x7F, 0x80, 0xFF, '0', '9', '-'};
  if (size == 0) return 0;
  const size_t at = below(size);
  switch (below(8)) {
    case 0: return at;
    case 1: return std::shift_left(data + at, data + size, 1) - data;
    case 2: data[at] = data[below(size)]; break;
    case 3:
    case 4: data[at] = kTelling.at(below(kTelling.size())); break;
    default: data[at] ^= 1 << below(8);
  }
  return size;
}

int main(int count, char** words) {
  const std::vector<std::string> arguments(words + 1, words + count);
  std::vector<std::vector<uint8_t>> files;
  for (size_t i = 2; i < arguments.size(); ++i) {
    const ferrule::MappedFile file(arguments[i]);
    files.emplace_back(file.text().begin(), file.text().end());
  }
  int accepted = 0;
  for (size_t turn = 0; turn < files.size() + std::stoul(arguments.at(0)); ++turn) {
    std::vector<uint8_t> input = files.at(turn % files.size());
    for (size_t left = turn < files.size() ? 0 : 1 + below(3); left > 0; --left) {
      const size_t size = input.size();
      input.resize(2 * size);
      input.resize(LLVMFuzzerCustomMutator != nullptr
                       ? LLVMFuzzerCustomMutator(input.data(), size, 2 * size, below(UINT32_MAX))
                       : LLVMFuzzerMutate(input.data(), size, 2 * size));
    }
    input.shrink_to_fit();
    std::ofstream(arguments.at(1)) << ferrule::text_of(std::as_bytes(std::span(input)));
    LLVMFuzzerTestOneInput(input.data(), input.size());
    if (std::exchange(ferrule::fuzz::has_accepted, false) && turn < files.size()) ++accepted;
  }
  std::printf("%d\n", accepted);
}
