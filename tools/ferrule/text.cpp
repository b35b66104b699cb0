#include "tools/ferrule/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/formats/message.hpp"

namespace ferrule::cli {
namespace {

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, starts_character);
}

/// The bytes in the first character of `text`, or zero if it is not one that terminals and XML
/// take.
size_t printable_prefix(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t size = std::countl_one(lead);
  if (size == 0) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  if (size == 1 || size > std::min<size_t>(4, text.size())) return 0;
  uint32_t code = lead & (0x7f >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if (starts_character(byte)) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  const uint32_t least = size == 2 ? 0xa0 : size == 3 ? 0x800 : 0x10000;
  const bool reserved = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff;
  return code >= least && code <= 0x10ffff && !reserved ? size : 0;
}

}  // namespace

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos &&
         (text.size() == 1 || text[0] != '0');
}

std::string grouped(uint64_t number) {
  if (number < 1000) return std::to_string(number);
  return fmt::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string format_bytes(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (bytes < 1000) return fmt::format("{} B", bytes);
  if (size < 1e6) return fmt::format("{:.1f} kB", size / 1e3);
  if (size < 1e9) return fmt::format("{:.1f} MB", size / 1e6);
  return fmt::format("{:.2f} GB", size / 1e9);
}

std::string describe_share(size_t calls, uint64_t weight_bytes,
                           std::optional<uint64_t> arena_bytes) {
  return fmt::format(
      "{}{} {} of weights{}", counted(calls, "call"), arena_bytes ? "," : " and",
      format_bytes(weight_bytes),
      arena_bytes ? fmt::format(" and {} of tensors", format_bytes(*arena_bytes)) : "");
}

std::string format_seconds(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.1f} µs", seconds * 1e6);
  if (seconds < 1) return fmt::format("{:.2f} ms", seconds * 1e3);
  return fmt::format("{:.2f} s", seconds);
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t size = printable_prefix(text);
    if (size == 0) result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    result += text.substr(0, size);
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return result;
}

std::string abbreviated(std::string_view text, size_t limit) {
  std::string whole = printable(text);
  if (count_characters(whole) <= limit) return whole;
  size_t start = whole.size();
  for (size_t kept = 1; kept < limit;) kept += starts_character(whole[--start]) ? 1 : 0;
  return "…" + whole.substr(start);
}

std::string list_within(const std::vector<std::string>& names, size_t limit) {
  constexpr size_t kCountWidth = 5;  // Of " +123".
  std::string list;
  for (size_t shown = 0; shown < names.size(); ++shown) {
    const std::string next =
        (shown == 0 ? "" : ", ") + abbreviated(names[shown], limit - kCountWidth);
    if (count_characters(list + next) > limit - kCountWidth) {
      return fmt::format("{} +{}", list, names.size() - shown);
    }
    list += next;
  }
  return list;
}

void print_table(std::string_view alignment, std::vector<Row> rows) {
  std::vector<size_t> widths(alignment.size());
  for (Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], count_characters(row[column]));
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - count_characters(row[column]), ' ');
      line += "  " + (alignment[column] == '>' ? padding + row[column] : row[column] + padding);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_section(std::string_view title, std::string_view alignment, std::vector<Row> rows) {
  if (rows.empty()) return;
  fmt::print("\n{}\n", title);
  print_table(alignment, std::move(rows));
}

}  // namespace ferrule::cli
