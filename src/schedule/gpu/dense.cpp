#include "schedule/gpu/dense.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "support/arithmetic.hpp"

namespace ferrule::gpu {
namespace {

constexpr auto kTiles = std::to_array<TileShape>({{16, 64, 16, 16},
                                                  {32, 32, 16, 8},
                                                  {32, 64, 8, 16},
                                                  {64, 32, 16, 8},
                                                  {64, 64, 16, 16},
                                                  {128, 16, 64, 4},
                                                  {128, 32, 32, 8},
                                                  {128, 64, 16, 16},
                                                  {128, 128, 16, 16}});
constexpr auto kTensorCoreTiles = std::to_array<TileShape>(
    {{32, 32, 2, 2, true}, {64, 64, 2, 2, true}, {128, 64, 2, 2, true}, {128, 128, 2, 4, true}});

// What a processor does in a cycle.
constexpr double kMultiplyAdds = 128;
constexpr double kTensorCoreMultiplyAdds = 1024;
constexpr double kSharedLoads = 64;
constexpr double kFetchedElements = 8;
// In cycles: a fetch from memory, and one more grid.
constexpr double kLatency = 700;
constexpr double kLaunch = 4000;
/// The partial sums that the whole GPU stores and loads again in a cycle.
constexpr double kPartialSums = 200;

/// The product as it will be computed, and the tiles that can do so.
std::pair<Product, std::span<const TileShape>> options_for(const Gpu& gpu, const Product& product) {
  constexpr int kFirstWithMatrixStep = 80;
  const std::optional<Product> half = in_half_precision(product);
  if (half && gpu.has_tensor_cores &&
      (gpu.architectures.empty() || gpu.architectures.front() >= kFirstWithMatrixStep))
    return {*half, kTensorCoreTiles};
  // The largest tile of wide sums would not fit in registers.
  return {product,
          std::span(kTiles).first(kTiles.size() - (size_of(product.dtype()) == 8 ? 1 : 0))};
}

double cycles_of(const Gpu& gpu, const Product& product, const TileShape& tile, int64_t parts) {
  const auto count = [](const Indices& leaves) {
    return static_cast<double>(typical(extents_of_leaves(leaves)));
  };
  const double copies = count(product.batch) * static_cast<double>(parts);
  const double blocks = copies * std::ceil(count(product.rows) / tile.rows) *
                        std::ceil(count(product.columns) / tile.columns);
  const double steps = std::ceil(count(product.terms) / static_cast<double>(parts * tile.terms()));

  const double arithmetic = tile.rows * tile.columns /
                            (tile.is_on_tensor_cores ? kTensorCoreMultiplyAdds : kMultiplyAdds);
  const double loads =
      (tile.rows * tile.column_workers + tile.columns * tile.row_workers) / kSharedLoads;
  const double step =
      tile.terms() * (std::max(arithmetic, loads) + (tile.rows + tile.columns) / kFetchedElements);
  // A processor's blocks take turns, so they hide one another's latency.
  const double cycles = (steps + 1) * std::max(std::ceil(blocks / gpu.processors) * step, kLatency);
  return parts == 1 ? cycles
                    : cycles + kLaunch +
                          copies * count(product.rows) * count(product.columns) / kPartialSums;
}

const TileShape& best_of(std::span<const TileShape> tiles, const Gpu& gpu, const Product& product,
                         int64_t parts) {
  return *std::ranges::min_element(
      tiles, {}, [&](const TileShape& tile) { return cycles_of(gpu, product, tile, parts); });
}

}  // namespace

Dense plan_dense(const Planning& planning, size_t stage, const Product& product) {
  const auto [actual, tiles] = options_for(planning.gpu, product);
  std::vector<std::string> names;
  for (const TileShape& tile : tiles)
    names.push_back(fmt::format("{} x {}", tile.rows, tile.columns));
  const int64_t choice = planning.offer(
      stage, "tile", &best_of(tiles, planning.gpu, product, 1) - tiles.data() + 1,
      std::ssize(tiles), fmt::format("a block's tile, among {}", fmt::join(names, ", ")));
  return {stage, actual, tiles[choice - 1]};
}

int64_t parts_of_product(const Planning& planning, const Product& product) {
  // The partial sums are a multiple of the result, which free rows would make any size.
  if (!count_of(product.terms).is_constant() ||
      !count_of(joined(product.batch, joined(product.rows, product.columns))).is_constant())
    return 1;
  const std::span<const TileShape> tiles = options_for(planning.gpu, product).second;
  return std::ranges::min({1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256}, {}, [&](int parts) {
    return cycles_of(planning.gpu, product, best_of(tiles, planning.gpu, product, parts), parts);
  });
}

void store_piece(Emitter& out, const Stage& stage, const Product& product, const Point& point,
                 const Tile::Piece& piece) {
  const Sym rows = count_of(product.rows);
  const Sym vectors = ceil_div(count_of(product.columns), piece.value.lanes);
  out.builder.branch({rows - 1 - piece.row, vectors - 1 - piece.vector}, [&] {
    Point place =
        spread(spread(point, product.rows, out.inside("row", piece.row, rows)), product.columns,
               out.inside("vector", piece.vector, vectors), piece.value.lanes);
    place.values[Sum(stage).node.identity()] = piece.value;
    out.vectorizer.store(stage, place, out.vectorizer.evaluate(stage.value, place));
  });
}

void emit(Emitter& out, const Dense& plan) {
  const Stage& stage = out.kernel.stages[plan.stage];
  const Product& factors = plan.product;
  const TileShape& shape = plan.shape;
  const Shape blocks{count_of(factors.batch), ceil_div(count_of(factors.rows), shape.rows),
                     ceil_div(count_of(factors.columns), shape.columns)};
  const Panel left =
      Panel::make(out, factors.dtype(), shape.rows, shape.terms(), shape.is_on_tensor_cores);
  const Panel right =
      Panel::make(out, factors.dtype(), shape.columns, shape.terms(), shape.is_on_tensor_cores);

  out.builder.grid(product(blocks), shape.threads(), [&](const Sym& block, const Sym& thread) {
    const Indices place = out.unflattened(block, blocks);
    const Point point = spread(origin_of(stage.domain), factors.batch, place[0]);
    const std::array feeders{
        Feeder(out, {factors.left, factors.rows, factors.terms, point, place[1]}, left, thread,
               shape.threads()),
        Feeder(out, {factors.right, factors.columns, factors.terms, point, place[2]}, right, thread,
               shape.threads())};
    const Tile tile(out, shape, Sum(stage).node.dtype(), thread);
    tile.multiply(left, right, feeders, 0, ceil_div(count_of(factors.terms), shape.terms()));
    for (const auto& [row, vector, value] : tile.pieces()) {
      store_piece(
          out, stage, factors, point,
          {place[1] * shape.rows + row, place[2] * (shape.columns / value.lanes) + vector, value});
    }
  });
}

}  // namespace ferrule::gpu
