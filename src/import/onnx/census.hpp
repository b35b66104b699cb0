// The size of what a file describes, found before parsing it. Two bytes of protobuf can be a
// message that takes hundreds in memory, so a limit on the file's length would bound little.
#pragma once

#include <cstddef>
#include <span>

namespace ferrule::onnx {

/// In all of a file's graphs and functions, and again once the functions are expanded.
constexpr size_t kMaxNodes = 1'000'000;

/// Messages, strings and packed lists.
constexpr size_t kMaxRecords = size_t{1} << 24;

/// Of functions and subgraphs.
constexpr int kMaxNesting = 100;

/// A subgraph is three messages deep, and the rest is a margin.
constexpr int kMaxMessageDepth = kMaxNesting * 10;

/// Fails if a limit is passed. False if the file is damaged, and then nothing is known of its size.
[[nodiscard]] bool check_census(std::span<const std::byte> file);

}  // namespace ferrule::onnx
