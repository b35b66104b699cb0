// Matrix products and dense convolutions: each block computes a tile, and then its epilogue.
#pragma once

#include "schedule/gpu/product.hpp"
#include "schedule/gpu/tile.hpp"

namespace ferrule::gpu {

struct Dense {
  size_t stage = 0;
  Product product;
  TileShape shape;
};

Dense plan_dense(const Planning& planning, size_t stage, const Product& product);

/// Into how many parts to split a product's sum.
int64_t parts_of_product(const Planning& planning, const Product& product);

void emit(Emitter& out, const Dense& plan);

/// Runs a stage's epilogue on a piece of a tile and stores the result, as far as the piece is
/// inside the stage. `point` has the batch, and the piece's row and vector count from the product's
/// first.
void store_piece(Emitter& out, const Stage& stage, const Product& product, const Point& point,
                 const Tile::Piece& piece);

}  // namespace ferrule::gpu
