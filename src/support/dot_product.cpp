#include "support/dot_product.hpp"

#include <algorithm>

namespace ferrule {
namespace {

bool has_feature(const Target& target, std::string_view feature) {
  return std::ranges::count(target.features, feature) > 0;
}

}  // namespace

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

bool has_dot_extension(const Target& target) {
  return has_feature(target, dot_extension_of(target));
}

std::string_view dot_extension_of(const Target& target) {
  if (target.gpu) return "";
  if (target.architecture == Architecture::AArch64) return "dotprod";
  if (has_feature(target, "avx512f")) return "avx512vnni";
  return has_feature(target, "avx2") ? "avxvnni" : "";
}

Target with_dot_extension(Target target) {
  const std::string_view feature = dot_extension_of(target);
  if (!feature.empty() && !has_feature(target, feature)) target.features.emplace_back(feature);
  return target;
}

Target without_dot_extension(Target target) {
  std::erase(target.features, dot_extension_of(target));
  return target;
}

}  // namespace ferrule
