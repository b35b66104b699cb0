// Weights that lie in a library or an object, and the function by which a runtime finds them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/formats/params.hpp"
#include "support/target.hpp"

namespace ferrule {

constexpr uint64_t kWeightAlignment = 64;
constexpr std::string_view kLookupName = "_lookup_linked_param";

/// What becomes of weights that are copied into a file.
enum class WeightUse : uint8_t {
  Keep,
  Spend,  ///< Nothing will read them again, so their memory goes as the file grows.
};

/// Lays weights out, with equal bytes stored once. It borrows their data.
class WeightSection {
 public:
  /// Returns where each lies in the section.
  std::vector<uint64_t> add(std::span<const formats::Param> weights);

  /// With the padding.
  uint64_t size() const { return size_; }
  void append_to(std::vector<std::byte>& out, WeightUse use = WeightUse::Keep) const;

 private:
  std::unordered_map<std::string_view, uint64_t> offsets_;  ///< By contents.
  uint64_t size_ = 0;
};

/// The assembly of a packed function from a storage id to a pointer (code 3) or to null (code 4).
/// The weights' ids count up from `first_id`, and their offsets are from the label .Lweights.
std::string lookup_function(std::string_view symbol, std::span<const uint64_t> offsets,
                            size_t first_id, Architecture architecture);

}  // namespace ferrule
