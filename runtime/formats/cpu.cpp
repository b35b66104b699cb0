#include "runtime/formats/cpu.hpp"

#include <elf.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#else
#error "Ferrule's runtime supports x86-64 and AArch64"
#endif

#include <algorithm>
#include <array>

namespace ferrule::formats {

#if defined(__x86_64__)

namespace {

/// The CPUID registers that hold feature bits.
enum Word : uint8_t { Leaf1Ecx, Leaf1Edx, Leaf7Ebx, Leaf7Ecx, Leaf71Eax, ExtendedEcx, WordCount };

/// The registers that the operating system must save, as bits of XCR0.
constexpr uint32_t kYmm = 0x06;
constexpr uint32_t kZmm = 0xE6;

struct Feature {
  std::string_view name;
  Word word;
  int bit;
  uint32_t state = 0;
};

constexpr auto kFeatures = std::to_array<Feature>({
    {"x87", Leaf1Edx, 0},
    {"cx8", Leaf1Edx, 8},
    {"cmov", Leaf1Edx, 15},
    {"mmx", Leaf1Edx, 23},
    {"fxsr", Leaf1Edx, 24},
    {"sse", Leaf1Edx, 25},
    {"sse2", Leaf1Edx, 26},
    {"sse3", Leaf1Ecx, 0},
    {"ssse3", Leaf1Ecx, 9},
    {"cx16", Leaf1Ecx, 13},
    {"sse4.1", Leaf1Ecx, 19},
    {"sse4.2", Leaf1Ecx, 20},
    {"crc32", Leaf1Ecx, 20},
    {"popcnt", Leaf1Ecx, 23},
    {"sahf", ExtendedEcx, 0},
    {"fma", Leaf1Ecx, 12, kYmm},
    {"movbe", Leaf1Ecx, 22},
    {"xsave", Leaf1Ecx, 26},
    {"avx", Leaf1Ecx, 28, kYmm},
    {"f16c", Leaf1Ecx, 29, kYmm},
    {"bmi", Leaf7Ebx, 3},
    {"avx2", Leaf7Ebx, 5, kYmm},
    {"bmi2", Leaf7Ebx, 8},
    {"lzcnt", ExtendedEcx, 5},
    {"avx512f", Leaf7Ebx, 16, kZmm},
    {"evex512", Leaf7Ebx, 16, kZmm},
    {"avx512dq", Leaf7Ebx, 17, kZmm},
    {"avx512cd", Leaf7Ebx, 28, kZmm},
    {"avx512bw", Leaf7Ebx, 30, kZmm},
    {"avx512vl", Leaf7Ebx, 31, kZmm},
    {"avx512vnni", Leaf7Ecx, 11, kZmm},
    {"avxvnni", Leaf71Eax, 4, kYmm},
});

struct Identification {
  std::array<uint32_t, WordCount> words{};
  uint32_t state = 0;
};

Identification identify() {
  Identification cpu;
  uint32_t unused = 0;
  __get_cpuid(1, &unused, &unused, &cpu.words[Leaf1Ecx], &cpu.words[Leaf1Edx]);
  __get_cpuid_count(7, 0, &unused, &cpu.words[Leaf7Ebx], &cpu.words[Leaf7Ecx], &unused);
  __get_cpuid_count(7, 1, &cpu.words[Leaf71Eax], &unused, &unused, &unused);
  __get_cpuid(0x80000001, &unused, &unused, &cpu.words[ExtendedEcx], &unused);
  if ((cpu.words[Leaf1Ecx] & bit_OSXSAVE) != 0) {
    asm volatile("xgetbv" : "=a"(cpu.state), "=d"(unused) : "c"(0));
  }
  return cpu;
}

// A local static would need the C++ library, which the standalone runtime does without.
const Identification kCpu = identify();

}  // namespace

uint16_t host_machine() { return EM_X86_64; }

bool cpu_has(std::string_view feature) {
  return std::ranges::any_of(kFeatures, [&](const Feature& known) {
    return known.name == feature && (kCpu.words[known.word] >> known.bit & 1) != 0 &&
           (kCpu.state & known.state) == known.state;
  });
}

#else

uint16_t host_machine() { return EM_AARCH64; }

bool cpu_has(std::string_view feature) {
  const uint64_t bit = feature == "neon" ? HWCAP_ASIMD : (feature == "dotprod" ? HWCAP_ASIMDDP : 0);
  return (getauxval(AT_HWCAP) & bit) != 0;
}

#endif

}  // namespace ferrule::formats
