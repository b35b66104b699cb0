#include "schedule/gpu/recompute.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "schedule/gpu/product.hpp"

namespace ferrule::gpu {
namespace {

/// A map of no more operations and reads is worth repeating any number of times.
constexpr int64_t kCheapOperations = 8;
constexpr size_t kCheapReads = 2;
/// About what a thread can compute while it moves one element, or one vector of them.
constexpr int64_t kHiddenOperations = 32;
constexpr int64_t kHiddenVectorOperations = 128;
/// What an elementary function or a division costs, in operations.
constexpr int64_t kLongOperations = 16;
/// A chain of maps that each read the last in several places would grow without bound.
constexpr int64_t kMaxOperations = 4096;

int64_t operations_in(const Expr& value) {
  int64_t count = 0;
  for_each_node(value, [&](const Expr& node) {
    const Op* op = node.as<Op>();
    const bool is_long = op != nullptr && ((*op >= Op::Exp && *op <= Op::Logistic) ||
                                           *op == Op::Sqrt || *op == Op::Pow || *op == Op::Div);
    if (!node.arguments().empty()) count += is_long ? kLongOperations : 1;
  });
  return count;
}

/// Whether a value comes of a product in this kernel, as attention's weights do.
bool follows_product(const Kernel& kernel, const Expr& value) {
  std::set<int> sources = buffers_read(value);
  for (const Stage& stage : std::views::reverse(kernel.stages)) {
    if (!sources.contains(stage.buffer)) continue;
    if (match_product(stage)) return true;
    sources.merge(buffers_read(stage.value));
  }
  return false;
}

std::vector<Indices> places_read(const Expr& value, int buffer) {
  std::vector<Indices> places;
  for (const expr::Read& read : reads_of(value, buffer)) {
    if (std::ranges::count(places, read.indices) == 0) places.push_back(read.indices);
  }
  return places;
}

bool is_worth_recomputing(const Kernel& kernel, const Stage& map, const Stage& reader) {
  const int64_t operations = operations_in(map.value);
  const auto places = std::ssize(places_read(reader.value, map.buffer));
  if (operations_in(reader.value) + operations * places > kMaxOperations) return false;
  std::set<int> buffers = buffers_read(reader.value);
  buffers.merge(buffers_read(map.value));
  if (buffers.size() > kMaxBuffers) return false;
  if (operations <= kCheapOperations && reads_in(map.value).size() <= kCheapReads) return true;
  const bool is_in_terms = reduction_of(reader) && !reads_of(Sum(reader).term, map.buffer).empty();
  if (is_in_terms && match_product(reader)) return follows_product(kernel, map.value);
  const int64_t readings = is_in_terms ? typical_terms(reader) : typical(reader.domain);
  if (readings * places <= 2 * typical(map.domain)) return true;
  if (is_in_terms) return false;
  // A grid of its own would cost more than repeating a small map that is broadcast.
  const Indices axes = leaves_of(reader.domain);
  const bool differs_by_lane =
      std::ranges::any_of(reads_of(reader.value, map.buffer), [&](const expr::Read& read) {
        return !axes.empty() && depends_on(read.indices, axes.back());
      });
  return operations * places <= (differs_by_lane ? kHiddenOperations : kHiddenVectorOperations);
}

/// Equal reads share one copy.
Expr with_map_inlined(const Expr& value, const Stage& map) {
  const std::vector<Indices> places = places_read(value, map.buffer);
  std::vector<Expr> copies;
  copies.reserve(places.size());
  for (const Indices& place : places) copies.push_back(substitute(map.value, axes_to(place)));
  return replace_reads(value, map.buffer, [&](const Indices& indices) {
    return copies[std::ranges::find(places, indices) - places.begin()];
  });
}

}  // namespace

void recompute_maps(Kernel& kernel) {
  for (size_t position = kernel.stages.size(); position-- > 0;) {
    const Stage map = kernel.stages[position];
    const Buffer& buffer = kernel.buffers[map.buffer];
    if (reduction_of(map) || map.domain != buffer.type.shape || map.position != axes_of(map.domain))
      continue;
    for (Stage& reader : std::span(kernel.stages).subspan(position + 1)) {
      if (!reads_of(reader.value, map.buffer).empty() && is_worth_recomputing(kernel, map, reader))
        reader.value = with_map_inlined(reader.value, map);
    }
    if (buffer.role == Buffer::Role::Local && count_reads(kernel, map.buffer) == 0)
      kernel.stages.erase(kernel.stages.begin() + static_cast<ptrdiff_t>(position));
  }
}

}  // namespace ferrule::gpu
