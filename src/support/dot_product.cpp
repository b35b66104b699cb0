#include "support/dot_product.hpp"

#include <algorithm>

namespace ferrule {
namespace {

bool has_feature(const Target& target, std::string_view feature) {
  return std::ranges::count(target.features, feature) > 0;
}

}  // namespace

DType left_factor_type(const Target& target) {
  if (!has_feature(target, dot_extension_of(target))) return DType::I16;
  return target.architecture == Architecture::X86_64 ? DType::U8 : DType::I8;
}

int terms_per_dot(const Target& target, DType left) {
  if (left == DType::I16) return target.architecture == Architecture::X86_64 ? 2 : 1;
  return left == left_factor_type(target) ? 4 : 1;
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
