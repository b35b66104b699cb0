#include "codegen/llvm/fractions.hpp"

namespace ferrule::llvm_backend {

ValueRef multiply_fractions(const Writer& out, ValueRef a, ValueRef b, int lanes) {
  const Module& module = out.module();
  // x86 multiplies the low halves of 64-bit lanes. Taking the even lanes and then the odd ones
  // spares the shuffles of widening and of narrowing.
  const bool is_paired = module.target().architecture == Architecture::X86_64 && lanes % 2 == 0;
  const int wide_lanes = is_paired ? lanes / 2 : lanes;
  TypeRef narrow = module.type(DType::I32, lanes);
  TypeRef wide = module.type(DType::I64, wide_lanes);
  const auto number = [&](int64_t value) {
    return module.literal(Scalar::integer(DType::I64, value), wide_lanes);
  };
  const auto rounded_product = [&](const auto& widen) {
    return LLVMBuildAdd(out, LLVMBuildMul(out, widen(a), widen(b), ""), number(1 << 30), "");
  };
  if (!is_paired) {
    ValueRef product = rounded_product([&](ValueRef x) { return LLVMBuildSExt(out, x, wide, ""); });
    return LLVMBuildTrunc(out, LLVMBuildLShr(out, product, number(31), ""), narrow, "");
  }

  const auto half = [&](int bits_above) {
    return [&, bits_above](ValueRef x) {
      ValueRef top = LLVMBuildShl(out, LLVMBuildBitCast(out, x, wide, ""), number(bits_above), "");
      return LLVMBuildAShr(out, top, number(32), "");
    };
  };
  ValueRef even = LLVMBuildLShr(out, rounded_product(half(32)), number(31), "");
  ValueRef odd = LLVMBuildShl(out, rounded_product(half(0)), number(1), "");
  std::vector<ValueRef> picks;
  picks.reserve(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks.push_back(module.i32(lane + lane % 2 * lanes));
  return LLVMBuildShuffleVector(out, LLVMBuildBitCast(out, even, narrow, ""),
                                LLVMBuildBitCast(out, odd, narrow, ""),
                                LLVMConstVector(picks.data(), lanes), "");
}

}  // namespace ferrule::llvm_backend
