// Numbers, names and tables, as people read them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::cli {

/// Whether the text is a whole number, as std::to_string writes them.
bool is_number(std::string_view text);

/// Such as "1,048,576".
std::string grouped(uint64_t number);

/// Such as "512 B" or "102.4 MB".
std::string format_bytes(uint64_t bytes);

/// What one device has of a model, such as "2 calls, 1.5 MB of weights and 64 B of tensors".
std::string describe_share(size_t calls, uint64_t weight_bytes,
                           std::optional<uint64_t> arena_bytes);

/// Such as "41.2 µs" or "1.73 s".
std::string format_seconds(double seconds);

/// Valid UTF-8 on one line: control characters and stray bytes become escapes such as \x1b.
std::string printable(std::string_view text);

/// At most `limit` characters of printable text. The end is kept, since names differ there.
std::string abbreviated(std::string_view text, size_t limit);

/// As many of the names as fit in about `limit` characters, and the number of the others.
std::string list_within(const std::vector<std::string>& names, size_t limit);

using Row = std::vector<std::string>;

/// Prints indented columns. `alignment` has '<' or '>' for each.
void print_table(std::string_view alignment, std::vector<Row> rows);

/// A table under a title. Nothing is printed if it has no rows.
void print_section(std::string_view title, std::string_view alignment, std::vector<Row> rows);

}  // namespace ferrule::cli
