#include "codegen/llvm/dot.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "support/dot_product.hpp"

namespace ferrule::llvm_backend {
namespace {

constexpr int kLeastLanes = 4;

/// How many sums the target's widest instruction has.
int most_lanes(const Target& target) {
  return target.has("avx512bw") ? 16 : (target.has("avx2") ? 8 : kLeastLanes);
}

/// Some lanes of two vectors of one width, which are numbered as if they were joined.
ValueRef picked(const Writer& out, ValueRef a, ValueRef b, int first, int count) {
  const int width = static_cast<int>(LLVMGetVectorSize(LLVMTypeOf(a)));
  std::vector<ValueRef> picks;
  picks.reserve(count);
  for (int lane = first; lane < first + count; ++lane)
    picks.push_back(out.module().i32(std::min(lane, 2 * width - 1)));
  return LLVMBuildShuffleVector(out, a, b, LLVMConstVector(picks.data(), count), "");
}

/// Some lanes of a vector. Those past its end are zero.
ValueRef part_of(const Writer& out, ValueRef vector, int first, int count) {
  return picked(out, vector, LLVMConstNull(LLVMTypeOf(vector)), first, count);
}

/// For a whole register. Each lane of `words` has the left factor's terms.
ValueRef dot_of_registers(const Writer& out, ValueRef sums, ValueRef words, ValueRef right,
                          DType left_type, int lanes) {
  const Module& module = out.module();
  TypeRef result = module.type(DType::I32, lanes);
  const auto as = [&](ValueRef value, TypeRef type) {
    return LLVMBuildBitCast(out, value, type, "");
  };
  if (left_type == DType::I8) {
    TypeRef bytes = LLVMTypeOf(right);
    return out.intrinsic("llvm.aarch64.neon.sdot", {result, bytes},
                         {sums, right, as(words, bytes)});
  }
  if (left_type == DType::U8 && has_dot_extension(module.target())) {
    return out.intrinsic(fmt::format("llvm.x86.avx512.vpdpbusd.{}", lanes * 32), {},
                         {sums, words, as(right, result)});
  }
  const auto multiply = [&](std::array<std::string_view, 3> by_width, ValueRef a, ValueRef b) {
    return out.intrinsic(fmt::format("llvm.x86.{}", by_width.at(lanes / 8)), {}, {a, b});
  };
  TypeRef pairs = module.type(DType::I16, 2 * lanes);
  if (left_type == DType::U8) {
    words = multiply({"ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"},
                     as(words, LLVMTypeOf(right)), right);
    right = module.literal(Scalar::integer(DType::I8, 1), 2 * lanes);
  }
  ValueRef products = multiply({"sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"},
                               as(words, pairs), LLVMBuildSExt(out, right, pairs, ""));
  return LLVMBuildAdd(out, sums, products, "");
}

}  // namespace

ValueRef emit_dot(const Writer& out, std::span<const Operand> operands, int lanes) {
  const Module& module = out.module();
  const Operand& left = operands[1];
  const int terms = 4 / size_of(left.dtype);
  const int whole = std::max(static_cast<int>(std::bit_ceil<unsigned>(lanes)), kLeastLanes);
  const int width = std::min(whole, most_lanes(module.target()));
  ValueRef words = out.splat(LLVMBuildBitCast(out, left.value, module.type(DType::I32), ""), width);
  ValueRef sums = lanes == 1 ? out.splat(operands[0].value, width) : operands[0].value;
  const auto compute = [&](const auto& self, int first, int count) -> ValueRef {
    if (count > width) {
      ValueRef low = self(self, first, count / 2);
      return picked(out, low, self(self, first + count / 2, count / 2), 0, count);
    }
    return dot_of_registers(out, part_of(out, sums, first, width), words,
                            part_of(out, operands[2].value, first * terms, width * terms),
                            left.dtype, width);
  };
  ValueRef result = compute(compute, 0, whole);
  return lanes == 1 ? LLVMBuildExtractElement(out, result, module.i32(0), "")
                    : part_of(out, result, 0, lanes);
}

}  // namespace ferrule::llvm_backend
