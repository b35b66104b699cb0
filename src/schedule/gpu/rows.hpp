// Reductions that are not tiled products, and what is stitched to them.
//
// Each result of the leading stage is a *row*, and its terms are the *columns*. Some threads share
// a row, and then all of them have its total. Any stage with a point for each row, or for each row
// and column, can join if it reads the others at its own row alone. So softmax and the norms are
// one grid, and a short row stays in registers from its load to its store.
#pragma once

#include <vector>

#include "schedule/gpu/emitter.hpp"

namespace ferrule::gpu {

/// The loads that the loop of a long row has in flight.
constexpr int64_t kLoopTurns = 4;

struct Rows {
  struct Member {
    size_t stage = 0;
    /// The stage's axes and variables, in terms of `row_leaves` and `column_leaves`.
    Indices axes;
    Indices variables;
    bool has_columns = false;  ///< Whether it has a point for each column.
    int sweep = 0;             ///< Over the columns, in or after which it is computed.
  };

  Indices row_leaves;
  Indices column_leaves;
  /// Whether vectors and neighbouring threads run across the rows, and not along them.
  bool is_across = false;
  int lanes = 1;
  int threads = 1;  ///< That share a row.
  std::vector<Member> members;

  Sym rows() const { return count_of(row_leaves); }
  Sym columns() const { return count_of(column_leaves); }
  Sym row_vectors() const { return rows() / (is_across ? lanes : 1); }
  Sym column_vectors() const { return columns() / (is_across ? 1 : lanes); }
  int block_rows() const { return kBlockThreads / threads; }
};

/// The stage has a reduction.
Rows lead_rows(const Planning& planning, size_t stage);
/// Adds a stage that needs no later grid, if it fits and there is something to gain.
bool join(Rows& rows, const Kernel& kernel, size_t stage);

/// Whether one member reads a buffer only where the same thread then stores another's result.
bool reads_before_storing(const Rows& rows, const Kernel& kernel, size_t reader, int buffer,
                          size_t writer);

/// Into how many parts to split a stage's reduction.
int64_t parts_of_rows(const Planning& planning, size_t stage);

void emit(Emitter& out, const Rows& rows);

}  // namespace ferrule::gpu
