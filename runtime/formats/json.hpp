// Untrusted JSON, with limits on its shape and errors that name the key at fault.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::formats {

using Json = nlohmann::ordered_json;

constexpr size_t kMaxJsonBytes = size_t{256} << 20;
constexpr size_t kMaxJsonDepth = 32;
constexpr size_t kMaxJsonKeys = 256;  ///< In one object.

/// For those who would search a text before they parse it.
void check_json_size(std::string_view source);

Json parse_json(std::string_view source);

/// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view value);

/// What reading json_string(value) gives back.
std::string valid_utf8(std::string_view value);

/// A value and the way to it, such as `nodes[3].inputs`. Each accessor refuses a wrong type.
/// A field refers to the one that it was taken from, so chain them or keep both.
class JsonField {
 public:
  JsonField(const Json& root, std::string_view name) : value_(&root), key_(name) {}

  bool has(std::string_view key) const;
  JsonField operator[](std::string_view key) const;
  std::vector<std::string> keys() const;

  size_t size() const;
  JsonField operator[](size_t index) const;

  const std::string& string() const;
  int64_t integer(int64_t low = 0, int64_t high = INT64_MAX) const;

  /// Converts each item of a list.
  template <class Convert>
  auto map(const Convert& convert) const {
    std::vector<decltype(convert(*this))> result;
    result.reserve(size());
    for (size_t i = 0; i < size(); ++i) result.push_back(convert((*this)[i]));
    return result;
  }

  std::vector<int64_t> integers(int64_t low = 0, int64_t high = INT64_MAX) const;
  std::vector<std::string> strings() const;

  /// Reports that the value should be something else, such as "a list".
  [[noreturn]] void expected(std::string_view what) const;

 private:
  JsonField(const Json& value, const JsonField& parent, std::string_view key, size_t index)
      : value_(&value), parent_(&parent), key_(key), index_(index) {}

  std::string path() const;

  const Json* value_;
  const JsonField* parent_ = nullptr;
  std::string_view key_;  ///< Empty for an item of a list.
  size_t index_ = 0;
};

}  // namespace ferrule::formats
