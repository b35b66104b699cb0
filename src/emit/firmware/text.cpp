#include "emit/firmware/text.hpp"

#include <algorithm>

#include "codegen/identifiers.hpp"

namespace ferrule::firmware {
namespace {

constexpr size_t kMaxNameLength = 64;
constexpr size_t kLineLength = 100;

}  // namespace

void check_name(std::string_view name) {
  if (name.empty() || name.size() > kMaxNameLength || !is_letter(name.front()) ||
      !std::ranges::all_of(name, is_identifier_part)) {
    fail(
        "the name {:?} is to start C identifiers, so it must be a letter and then up to {} "
        "letters, digits or underscores",
        name, kMaxNameLength - 1);
  }
  // With its folder on the include path, its header would hide the library's.
  for (const std::string_view header : {"float", "stdbool", "stddef", "stdint", "string"}) {
    if (name == header) fail("the name {:?} is that of C's own header {}.h", name, name);
  }
}

std::string upper_case(std::string name) {
  for (char& c : name) c = is_lower_case(c) ? static_cast<char>(c - 'a' + 'A') : c;
  return name;
}

std::string string_literal(std::string_view text) {
  // A star could open or close a comment, and a question mark could start a trigraph.
  std::string result = "\"";
  for (const char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && std::string_view("\"\\*?").find(c) == text.npos;
    result += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return result + '"';
}

std::string standard_type(DType dtype) {
  if (dtype == DType::F32) return "float";
  if (dtype == DType::F64) return "double";
  return fmt::format("{}int{}_t", is_signed(dtype) && !is_storage_only(dtype) ? "" : "u",
                     8 * size_of(dtype));
}

std::string initializer(const std::vector<std::string>& items, int indent) {
  std::string text = "{";
  size_t column = kLineLength;
  for (const std::string& item : items) {
    if (column + item.size() + 1 > kLineLength) {
      column = indent + 2;
      text.append("\n").append(column, ' ');
    }
    text.append(item) += ',';
    column += item.size() + 1;
  }
  return text.append("\n").append(indent, ' ') + '}';
}

}  // namespace ferrule::firmware
