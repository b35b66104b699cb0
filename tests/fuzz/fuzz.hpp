// What the fuzzers share. A reader may refuse its input with an Error, and may fail in no other
// way.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <span>

#include "ferrule/error.hpp"

namespace ferrule::fuzz {

/// Each fuzzer defines this.
void test(std::span<const std::byte> input);

/// Whether a reader has taken anything, which shows that the seeds get into it.
extern bool has_accepted;

/// What `read` returns, or nothing if it refuses.
template <class Read>
auto unless_refused(const Read& read) -> std::optional<decltype(read())> {
  try {
    auto result = read();
    has_accepted = true;
    return result;
  } catch (const Error&) {
    return std::nullopt;
  }
}

inline void require(bool condition) {
  if (!condition) std::abort();
}

}  // namespace ferrule::fuzz

/// libFuzzer's own changes, for a fuzzer that makes some itself. Returns the new size.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

bool ferrule::fuzz::has_accepted = false;  // NOLINT(misc-definitions-in-headers): as below.

// NOLINTNEXTLINE(misc-definitions-in-headers): a fuzzer is one source file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ferrule::fuzz::test(std::as_bytes(std::span(data, size)));
  return 0;
}
