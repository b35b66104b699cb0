#include "emit/linked_weights.hpp"

#include <algorithm>
#include <map>

#include "emit/assembly.hpp"
#include "support/pages.hpp"

namespace ferrule {
namespace {

// {0} is the first weight's id, {1} the number of weights, and {2} the label of their offsets.
constexpr std::string_view kLookupX86 = R"(
  movq $0, (%rcx)
  movl $4, (%r8)
  movq (%rdi), %rax
  subq ${0}, %rax
  cmpq ${1}, %rax
  jae 1f
  leaq {2}(%rip), %rdx
  leaq .Lweights(%rip), %rsi
  addq (%rdx,%rax,8), %rsi
  movq %rsi, (%rcx)
  movl $3, (%r8)
1:
  xorl %eax, %eax
  ret
)";

constexpr std::string_view kLookupAArch64 = R"(
  mov x9, #0
  mov w10, #4
  ldr x0, [x0]
  ldr x11, ={0}
  ldr x12, ={1}
  sub x0, x0, x11
  cmp x0, x12
  b.hs 1f
  adrp x11, {2}
  add x11, x11, :lo12:{2}
  ldr x11, [x11, x0, lsl #3]
  adrp x9, .Lweights
  add x9, x9, :lo12:.Lweights
  add x9, x9, x11
  mov w10, #3
1:
  str x9, [x3]
  str w10, [x4]
  mov w0, #0
  ret
)";

constexpr std::string_view kLookupCortexM = R"(
  ldrd r0, r1, [r0]
  ldr r2, ={0}
  subs r0, r0, r2
  ldr r2, ={1}
  cmp r0, r2
  it lo
  cmplo r1, #1
  mov.w r2, #0
  mov.w r12, #4
  bhs 1f
  ldr r2, ={2}
  ldr r0, [r2, r0, lsl #3]
  ldr r2, =.Lweights
  add r2, r0
  mov r12, #3
1:
  movs r0, #0
  strd r2, r0, [r3]
  ldr r1, [sp]
  str r12, [r1]
  bx lr
.ltorg
)";

}  // namespace

std::vector<uint64_t> WeightSection::add(std::span<const formats::Param> weights) {
  std::vector<uint64_t> offsets;
  for (const formats::Param& weight : weights) {
    const auto [place, is_new] = offsets_.try_emplace(text_of(weight.data), size_);
    // An empty weight takes room too, so that each has an address within the section.
    if (is_new)
      size_ += formats::align_up(std::max<size_t>(weight.data.size(), 1), kWeightAlignment);
    offsets.push_back(place->second);
  }
  return offsets;
}

void WeightSection::append_to(std::vector<std::byte>& out, WeightUse use) const {
  std::map<uint64_t, std::string_view> in_order;
  for (const auto& [data, offset] : offsets_) in_order[offset] = data;
  const size_t start = out.size();
  out.reserve(start + size_);  // Which takes no memory until it is written.
  for (const auto& [offset, data] : in_order) {
    out.resize(start + offset);
    for_each_chunk(bytes_of(data), [&](std::span<const std::byte> chunk) {
      out.insert(out.end(), chunk.begin(), chunk.end());
      if (use == WeightUse::Spend) discard_pages(chunk);
    });
  }
  out.resize(start + size_);
}

std::string lookup_function(std::string_view symbol, std::span<const uint64_t> offsets,
                            size_t first_id, Architecture architecture) {
  const std::string_view body = architecture == Architecture::X86_64    ? kLookupX86
                                : architecture == Architecture::AArch64 ? kLookupAArch64
                                                                        : kLookupCortexM;
  const std::string table = fmt::format(R"(".Loffsets{}")", symbol);
  std::string source = function_label(".globl", symbol, architecture);
  source += fmt::format(fmt::runtime(body), first_id, offsets.size(), table);
  source += fmt::format(".section .rodata, \"a\"\n.p2align 3\n{}:\n", table);
  for (const uint64_t offset : offsets) source += fmt::format(".quad {}\n", offset);
  return source;
}

}  // namespace ferrule
