// A block's tile of a matrix product. Its factors pass through the block's memory, and its sums are
// in the threads' registers.
#pragma once

#include <span>
#include <vector>

#include "schedule/gpu/panel.hpp"

namespace ferrule::gpu {

struct TileShape {
  int rows = 0;
  int columns = 0;
  /// How the threads divide them. On tensor cores, how the warps do.
  int row_workers = 0;
  int column_workers = 0;
  bool is_on_tensor_cores = false;

  int threads() const {
    return row_workers * column_workers * (is_on_tensor_cores ? loops::kWarpThreads : 1);
  }
  /// In each step.
  int terms() const { return is_on_tensor_cores ? 32 : 16; }
};

class Tile {
 public:
  /// Some neighbouring results of one row.
  struct Piece {
    Sym row;
    Sym vector;  ///< The first column, in units of the value's lanes.
    Temp value;
  };

  /// The sums start at zero.
  Tile(Emitter& out, const TileShape& shape, DType dtype, const Sym& thread);

  /// Adds so many steps of terms, from step `first`. The feeders fill the panels. A panel that has
  /// none holds the terms of all these steps already.
  void multiply(const Panel& left, const Panel& right, std::span<const Feeder> feeders,
                const Sym& first, const Sym& steps) const;

  // The thread's own.
  Indices rows() const;
  std::vector<Piece> pieces() const;

 private:
  void add_term(const Panel& left, const Sym& left_term, const Panel& right,
                const Sym& right_term) const;
  void add_on_tensor_cores(const Panel& left, const Panel& right, const Sym& term) const;
  Sym row_of(int row) const;
  Sym vector_of(int vector) const;

  Emitter& out_;
  TileShape shape_;
  Sym thread_;
  // The thread's sums are so many rows of vectors, or on tensor cores of fragments.
  int rows_;
  int vectors_;
  std::vector<Register> sums_;
};

}  // namespace ferrule::gpu
