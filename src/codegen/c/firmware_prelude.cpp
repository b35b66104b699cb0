#include "codegen/c/firmware_prelude.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <vector>

#include "codegen/identifiers.hpp"

namespace ferrule::c_backend {
namespace {

constexpr std::string_view kBasics = R"c(#include <stdbool.h>
#include <stdint.h>

/* Tensors of different types take turns in the same bytes. Layers keep their own frames, so the
 * stack is that of the largest, and loops are already unrolled as far as pays. */
#if defined(__GNUC__)
#define ALIASED __attribute__((may_alias))
#define ALIGNED __attribute__((aligned(4)))
#define INLINE static inline __attribute__((always_inline, unused))
#else
#define ALIASED
#define ALIGNED
#define INLINE static inline
#endif
#if defined(__clang__)
#define LAYER static __attribute__((noinline))
#define ROLLED _Pragma("clang loop unroll(disable)")
#elif defined(__GNUC__) && __GNUC__ >= 8
#define LAYER static __attribute__((noipa))
#define ROLLED _Pragma("GCC unroll 1")
#else
#define LAYER static
#define ROLLED
#endif

typedef int8_t i8;
typedef uint8_t u8;
typedef int16_t ALIASED i16;
typedef uint16_t ALIASED u16;
typedef int32_t ALIASED i32;
typedef uint32_t ALIASED u32;
typedef int64_t ALIASED i64;
typedef uint64_t ALIASED u64;
)c";

constexpr std::string_view kExactFloats = R"c(
/* The code relies on each operation being rounded as it is written, and on NaN and infinity. */
#include <float.h>
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "compile this file without -ffast-math, -Ofast or -funsafe-math-optimizations"
#elif FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "this file needs floats that are evaluated in their own precision"
#elif defined(__clang__)
/* No macro says whether those are on, so they are turned off. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-pragmas"
#pragma float_control(precise, on)
#pragma GCC diagnostic pop
#pragma clang fp reassociate(off)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#endif
)c";

constexpr std::string_view kWords = R"c(
#if !defined(__GNUC__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "code for a Cortex-M needs gcc or clang, and a little-endian core; try --target c"
#elif defined(__thumb2__) && defined(__ARM_FEATURE_DSP)
#define DSP 1
#else
#define DSP 0
#endif
/* Otherwise the compiler works out each address before the loops, and keeps them all on the stack. */
#define PIN(pointer) __asm__ volatile("" : "+r"(pointer))
)c";

constexpr std::string_view kPairs = R"c(
typedef struct ALIASED { u32 s0, s1; } u32x2;
#if DSP
#define LOAD_WORDS(from, offset) __extension__({ u32x2 r; __asm__ volatile("ldrd %0, %1, [%2, %3]" \
  : "=r"(r.s0), "=r"(r.s1) : "r"(from), "n"(offset) : "memory"); r; })
#else
#define LOAD_WORDS(from, offset) *(const u32x2*)(const void*)((const u8*)(from) + (offset))
#endif
)c";

constexpr std::string_view kVectors = R"c(
#if DSP && defined(__ARM_FEATURE_MVE)
#define MVE __ARM_FEATURE_MVE
#else
#define MVE 0
#endif
typedef int8_t i8x16 __attribute__((vector_size(16)));
typedef int32_t i32x4 __attribute__((vector_size(16)));
typedef float f32x4 __attribute__((vector_size(16)));
#define EACH(T, lanes, value) T r = {0}; for (int k = 0; k < lanes; ++k) r[k] = value; return r
)c";

struct Definition {
  std::vector<std::string> names;
  std::string text;
};

/// Each uses only those before it.
class Definitions {
 public:
  Definitions() {
    all.push_back({{"EXACT"}, std::string(kExactFloats)});
    add_floats("f32", "float", "u32", "8388608.0f");
    add_floats("f64", "double", "u64", "4503599627370496.0");
    add_roots_and_halves();
    add_words();
    all.push_back({{"i32x4", "f32x4", "i8x16", "MVE"}, std::string(kVectors)});
    add_vector_memory();
    add_vector_arithmetic();
  }

  std::vector<Definition> all;

 private:
  void add(std::string_view result, const std::string& name, std::string_view parameters,
           std::string_view body) {
    all.push_back(
        {{name}, fmt::format("\nINLINE {} {}({}) {{\n{}\n}}\n", result, name, parameters, body)});
  }

  static std::string either(std::string_view test, std::string_view native,
                            std::string_view plain) {
    return fmt::format("#if {}\n  {}\n#else\n  {}\n#endif", test, native, plain);
  }

  /// From `whole` up, every float is a whole number.
  void add_floats(const std::string& type, std::string_view name, std::string_view bits,
                  std::string_view whole) {
    const auto spelt = [&](std::string_view text) {
      return fmt::format(fmt::runtime(text), fmt::arg("T", type), fmt::arg("U", bits),
                         fmt::arg("whole", whole));
    };
    all.push_back({{type}, fmt::format("typedef {} ALIASED {}; /* EXACT */\n", name, type)});
    const std::string x = type + " x";
    add(bits, "bits_of_" + type, x,
        spelt("  union {{ {T} real; {U} bits; }} both;\n  both.real = x;\n  return both.bits;"));
    add(type, type + "_of_bits", spelt("{U} x"),
        spelt("  union {{ {T} real; {U} bits; }} both;\n  both.bits = x;\n  return both.real;"));
    add(type, "abs_" + type, x, spelt("  return {T}_of_bits(bits_of_{T}(x) << 1 >> 1);"));
    add(type, "round_" + type, x, spelt(R"c(  const {T} size = abs_{T}(x);
  const {U} sign = bits_of_{T}(x) ^ bits_of_{T}(size);
  return size < {whole} ? {T}_of_bits(bits_of_{T}(size + {whole} - {whole}) | sign) : x;)c"));
    add(type, "floor_" + type, x,
        spelt(
            "  const {T} nearest = round_{T}(x);\n  return nearest > x ? nearest - 1 : nearest;"));
    add(type, "ceil_" + type, x, spelt("  return -floor_{T}(-x);"));
    const std::string_view plain = "return a * b + c;";
    add(type, "mul_add_" + type, spelt("{T} a, {T} b, {T} c"),
        type == "f64"
            ? fmt::format("  {}", plain)
            : either("defined(__GNUC__) && defined(__arm__) && defined(__ARM_FEATURE_FMA)",
                     R"c(__asm__("vfma.f32 %0, %1, %2" : "+t"(c) : "t"(a), "t"(b));
  return c;)c",
                     plain));
  }

  void add_roots_and_halves() {
    add("f64", "sqrt_f64", "f64 x", R"c(  const u64 one = (u64)1 << 52;
  i32 exponent = (i32)(bits_of_f64(x) >> 52);
  u64 rest = bits_of_f64(x) % one, root = 0, bit;
  if (x < 0) return f64_of_bits((u64)0xfff << 51);
  if (x == 0 || exponent >= 0x7ff) return x;
  if (exponent != 0) rest += one;
  else for (exponent = 1; rest < one; rest *= 2) --exponent;
  if (exponent % 2 == 0) rest *= 2;
  /* A bit at a time, with one more to round on. No root lies on a tie. */
  for (bit = 2 * one, rest *= 2; bit != 0; bit /= 2, rest *= 2) {
    if (rest < 2 * root + bit) continue;
    rest -= 2 * root + bit;
    root += bit;
  }
  return f64_of_bits((root + 1) / 2 + (u64)((exponent + 1023) / 2 - 1) * one);)c");
    add("f32", "sqrt_f32", "f32 x",
        either("defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP)",
               R"c(__asm__("vsqrt.f32 %0, %0" : "+t"(x));
  return x;)c",
               "return (f32)sqrt_f64((f64)x);"));
    add("f32", "f32_of_half", "u16 x", R"c(  const u32 size = x & 0x7fffu;
  const u32 bits = size < 0x400 ? bits_of_f32((f32)size / 16777216.0f)
                                : (size << 13) + (size < 0x7c00 ? 0x38000000u : 0x70000000u);
  return f32_of_bits(bits | (x & 0x8000u) << 16);)c");
    add("u16", "half_of_f64", "f64 x",
        R"c(  const u64 one = (u64)1 << 52, significand = bits_of_f64(x) % one + one;
  const u32 sign = (u32)(bits_of_f64(x) >> 48) & 0x8000u;
  const i32 exponent = (i32)(bits_of_f64(x) >> 52 & 0x7ff) - 1023;
  const i32 kept = exponent < -14 ? -14 : exponent, dropped = 42 + kept - exponent;
  u64 rounded;
  if (exponent > 15) return (u16)(sign | (x != x ? 0x7e00u : 0x7c00u));
  if (exponent < -25) return (u16)sign;
  rounded = significand + ((u64)1 << (dropped - 1)) - 1 + (significand >> dropped & 1);
  return (u16)(sign | ((u32)(rounded >> dropped) + (u32)(kept + 14) * 1024));)c");
    add("u16", "half_of_f32", "f32 x", "  return half_of_f64((f64)x);");
  }

  /// The instructions are volatile because their order is what keeps a tile in its registers.
  void add_words() {
    all.push_back({{"DSP", "PIN"}, std::string(kWords)});
    all.push_back({{"unaligned_u32"},
                   "typedef uint32_t __attribute__((may_alias, aligned(1))) unaligned_u32;\n"});
    const auto instruction = [](std::string_view type, std::string_view text,
                                std::string_view inputs) {
      return fmt::format("{} r;\n  __asm__ volatile(\"{}\" : \"=r\"(r) : {});\n  return r;", type,
                         text, inputs);
    };
    add("i32", "mul_add_i32", "i32 a, i32 b, i32 c",
        either("defined(__GNUC__) && defined(__thumb2__)",
               instruction("i32", "mla %0, %1, %2, %3", R"("r"(a), "r"(b), "r"(c))"),
               "return (i32)((u32)a * (u32)b + (u32)c);"));
    all.push_back({{"u32x2"}, std::string(kPairs)});
    add("u32", "widen_even", "u32 x",
        either("DSP", instruction("u32", "sxtb16 %0, %1", R"("r"(x))"),
               "return (u16)(i8)x | (u32)(i8)(x >> 16) << 16;"));
    add("u32", "widen_odd", "u32 x",
        either("DSP", instruction("u32", "sxtb16 %0, %1, ror #8", R"("r"(x))"),
               "return (u16)(i8)(x >> 8) | (u32)(i8)(x >> 24) << 16;"));
    add("i32", "dot_u32", "i32 sum, u32 a, u32 b",
        either("DSP", R"c(__asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
  return sum;)c",
               "return (i32)((u32)sum + (u32)((i32)(i16)a * (i16)b) +\n"
               "               (u32)((i32)(i16)(a >> 16) * (i16)(b >> 16)));"));
    add("i32", "multiply_high_i32", "i32 a, i32 b, i32 c",
        either("DSP", instruction("i32", "smmlar %0, %1, %2, %3", R"("r"(a), "r"(b), "r"(c))"),
               "return (i32)((u32)c + (u32)(((i64)a * b + 0x80000000u) >> 32));"));
    add("i32", "saturate8_i32", "i32 x",
        either("DSP", "return (i32)__builtin_arm_ssat(x, 8);",
               "return x < -128 ? -128 : x > 127 ? 127 : x;"));
  }

  /// `instruction` writes `r`, which starts as `initial` if there is one.
  void add_vector(std::string_view type, const std::string& name, std::string_view parameters,
                  std::string_view instruction, std::string_view inputs, std::string_view lane,
                  std::string_view initial = "") {
    add(type, name, parameters,
        either(type == "f32x4" ? "MVE & 2" : "MVE",
               fmt::format("{} r{}{};\n  __asm__ volatile(\"{}\" : \"{}w\"(r) : {});\n  return r;",
                           type, initial.empty() ? "" : " = ", initial, instruction,
                           initial.empty() ? '=' : '+', inputs),
               fmt::format("EACH({}, {}, {});", type, type == "i8x16" ? 16 : 4, lane)));
  }

  /// A load is a macro, since its offset must be a constant even where nothing is optimised. Only
  /// the low registers can address lanes that widen or narrow.
  void add_memory(std::string_view element, int lanes, std::string_view size,
                  std::string_view form) {
    constexpr std::string_view kText = R"c(
#if MVE{needs}
#define load_{E}x{N}(from, at) __extension__({{ {T} r; __asm__ volatile("vldr{size}.{form} %q0, [%1, %2]" \
  : "=w"(r) : "{base}"(from), "n"((at) * sizeof({E})) : "memory"); r; }})
INLINE void store_{E}x{N}({E}* to, {T} x) {{
  __asm__ volatile("vstr{size}.{bits} %q0, [%1]" : : "w"(x), "{base}"(to) : "memory");
}}
#else
#define load_{E}x{N}(from, at) __extension__({{ {T} r = {{0}}; \
  for (int k = 0; k < {N}; ++k) r[k] = (from)[(at) + k]; \
  r; }})
#define store_{E}x{N}(to, x) for (int k = 0; k < {N}; ++k) (to)[k] = ({E})(x)[k]
#endif
)c";
    const bool is_float = element == "f32";
    const std::string suffix = fmt::format("_{}x{}", element, lanes);
    all.push_back(
        {{"load" + suffix, "store" + suffix},
         fmt::format(kText, fmt::arg("E", element), fmt::arg("N", lanes),
                     fmt::arg("T", lanes == 16 ? "i8x16" : (is_float ? "f32x4" : "i32x4")),
                     fmt::arg("needs", is_float ? " & 2" : ""), fmt::arg("size", size),
                     fmt::arg("form", form), fmt::arg("bits", form.substr(1)),
                     fmt::arg("base", lanes == 16 || size == "w" ? "r" : "l"))});
  }

  void add_vector_memory() {
    add_memory("i8", 16, "b", "u8");
    add_memory("i8", 4, "b", "s32");
    add_memory("u8", 4, "b", "u32");
    add_memory("i16", 4, "h", "s32");
    add_memory("u16", 4, "h", "u32");
    add_memory("i32", 4, "w", "u32");
    add_memory("f32", 4, "w", "u32");
    add_vector("i8x16", "fill_i8x16", "i8 x", "vdup.8 %q0, %1", R"("r"(x))", "x");
    add_vector("i32x4", "fill_i32x4", "i32 x", "vdup.32 %q0, %1", R"("r"(x))", "x");
    add_vector("f32x4", "fill_f32x4", "f32 x", "vdup.32 %q0, %1", R"("r"(x))", "x");
    add("i32x4", "pack_i32x4", "i32 a, i32 b, i32 c, i32 d",
        either("MVE", R"c(i32x4 r;
  __asm__ volatile("vmov %q0[2], %q0[0], %1, %3\n\tvmov %q0[3], %q0[1], %2, %4"
                   : "=w"(r) : "r"(a), "r"(b), "r"(c), "r"(d));
  return r;)c",
               "const i32x4 r = {a, b, c, d};\n  return r;"));
  }

  /// Those whose names have "by" take a scalar for their second operand.
  void add_vector_arithmetic() {
    constexpr std::string_view kTwo = R"("w"(a), "w"(b))";
    constexpr std::string_view kByScalar = R"("w"(a), "r"(b))";
    for (const auto& [name, sign] : {std::pair("add", '+'), {"sub", '-'}, {"mul", '*'}}) {
      for (const std::string element : {"i32", "f32"}) {
        const std::string type = element + "x4";
        const auto lane = [&](std::string_view b) {
          return element == "f32" ? fmt::format("a[k] {} {}", sign, b)
                                  : fmt::format("(i32)((u32)a[k] {} (u32){})", sign, b);
        };
        add_vector(type, fmt::format("{}_{}", name, type), fmt::format("{0} a, {0} b", type),
                   fmt::format("v{}.{} %q0, %q1, %q2", name, element), kTwo, lane("b[k]"));
        add_vector(type, fmt::format("{}_by_{}", name, type),
                   fmt::format("{} a, {} b", type, element),
                   fmt::format("v{}.{} %q0, %q1, %2", name, element), kByScalar, lane("b"));
      }
    }
    const auto add_integer = [&](const std::string& name, std::string_view instruction,
                                 std::string_view inputs, std::string_view lane) {
      add_vector("i32x4", name + "_i32x4", "i32x4 a, i32x4 b",
                 fmt::format("{}.s32 %q0, %q1, %q2", instruction), inputs, lane);
    };
    add_integer("min", "vmin", kTwo, "a[k] < b[k] ? a[k] : b[k]");
    add_integer("max", "vmax", kTwo, "a[k] < b[k] ? b[k] : a[k]");
    add_integer("shift_left", "vshl", R"("w"(a), "w"(b & 31))", "(i32)((u32)a[k] << (b[k] & 31))");
    add_integer("shift_right", "vshl", R"("w"(a), "w"(-(b & 31)))", "a[k] >> (b[k] & 31)");
    add_integer("high", "vrmulh", kTwo, "multiply_high_i32(a[k], b[k], 0)");
    add_vector("i32x4", "shift_left_by_i32x4", "i32x4 a, i32 b", "vshl.s32 %q0, %1",
               R"("r"(b & 31))", "(i32)((u32)a[k] << (b & 31))", "a");
    add_vector("i32x4", "shift_right_by_i32x4", "i32x4 a, i32 b", "vshl.s32 %q0, %1",
               R"("r"(-(b & 31)))", "a[k] >> (b & 31)", "a");
    add_vector("i32x4", "saturate8_i32x4", "i32x4 a",
               R"(vqshl.s32 %q0, %q1, #24\n\tvshr.s32 %q0, %q0, #24)", R"("w"(a))",
               "saturate8_i32(a[k])");
    add_vector("f32x4", "convert_f32x4", "i32x4 a", "vcvt.f32.s32 %q0, %q1", R"("w"(a))",
               "(f32)a[k]");
    add("i32x4", "extend_i32x4", "i32x4 x, i32 spare",
        "  return shift_right_by_i32x4(shift_left_by_i32x4(x, spare), spare);");
    add("i32x4", "multiply_high_i32x4", "i32x4 a, i32x4 b, i32x4 c",
        "  return add_i32x4(high_i32x4(a, b), c);");
    add("i32x4", "mul_add_i32x4", "i32x4 a, i32x4 b, i32x4 c",
        "  return add_i32x4(mul_i32x4(a, b), c);");
    add_vector("i32x4", "mul_add_by_i32x4", "i32x4 a, i32 b, i32x4 c", "vmla.s32 %q0, %q1, %2",
               kByScalar, "mul_add_i32(a[k], b, c[k])", "c");
    add_vector("f32x4", "mul_add_f32x4", "f32x4 a, f32x4 b, f32x4 c", "vfma.f32 %q0, %q1, %q2",
               kTwo, "a[k] * b[k] + c[k]", "c");
    add_vector("f32x4", "mul_add_by_f32x4", "f32x4 a, f32 b, f32x4 c", "vfma.f32 %q0, %q1, %2",
               kByScalar, "a[k] * b + c[k]", "c");
    add("i32", "dot_i8x16", "i32 sum, i8x16 a, i8x16 b",
        either("MVE",
               R"c(__asm__ volatile("vmladava.s8 %0, %q1, %q2" : "+Te"(sum) : "w"(a), "w"(b));
  return sum;)c",
               "for (int k = 0; k < 16; ++k) sum = (i32)((u32)sum + (u32)(a[k] * b[k]));\n"
               "  return sum;"));
  }
};

void note_words(std::string_view text, std::set<std::string, std::less<>>& words) {
  for (const char* start = text.begin(); start != text.end();) {
    const char* end = std::find_if_not(start, text.end(), is_identifier_part);
    words.emplace(start, end);
    start = std::find_if(end, text.end(), is_identifier_part);
  }
}

}  // namespace

std::string firmware_prelude(std::string_view code) {
  static const Definitions kDefinitions;
  std::set<std::string, std::less<>> words;
  note_words(code, words);
  std::string text;
  for (auto next = kDefinitions.all.rbegin(); next != kDefinitions.all.rend(); ++next) {
    if (std::ranges::none_of(next->names, [&](const auto& name) { return words.contains(name); }))
      continue;
    note_words(next->text, words);
    text.insert(0, next->text);
  }
  return std::string(kBasics) + text;
}

}  // namespace ferrule::c_backend
