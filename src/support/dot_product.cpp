#include "support/dot_product.hpp"

namespace ferrule {

LeftTypes left_types_of(const Target& target) {
  const bool is_x86 = target.architecture == Architecture::X86_64 && !target.gpu;
  if (has_dot_extension(target)) return {is_x86 ? DType::U8 : DType::I8};
  return {DType::I16, is_x86 ? DType::U8 : DType::I16};
}

int terms_per_dot(const Target& target, DType left, bool has_small_weights) {
  if (left == DType::I16) return target.architecture == Architecture::X86_64 ? 2 : 1;
  const LeftTypes types = left_types_of(target);
  return left == (has_small_weights ? types.beside_small_weights : types.usual) ? 4 : 1;
}

bool has_dot_extension(const Target& target) { return target.has(dot_extension_of(target)); }

std::string_view dot_extension_of(const Target& target) {
  if (target.gpu) return "";
  if (target.architecture == Architecture::AArch64) return "dotprod";
  if (target.has("avx512f")) return "avx512vnni";
  return target.has("avx2") ? "avxvnni" : "";
}

Target with_dot_extension(Target target) {
  const std::string_view feature = dot_extension_of(target);
  if (!feature.empty() && !target.has(feature)) target.features.emplace_back(feature);
  return target;
}

Target without_dot_extension(Target target) {
  std::erase(target.features, dot_extension_of(target));
  return target;
}

}  // namespace ferrule
