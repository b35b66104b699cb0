// A factor's way from the GPU's memory to a block's: some rows or columns, a few terms at a time.
// The threads fetch the next terms into registers while they multiply the last.
#pragma once

#include <vector>

#include "schedule/gpu/emitter.hpp"

namespace ferrule::gpu {

/// A matrix in a block's memory.
struct Panel {
  /// Each line is padded, so that threads which cross the lines meet different banks.
  static Panel make(Emitter& out, DType dtype, int width, int terms, bool has_terms_last);

  Sym offset(const Sym& index, const Sym& term) const {
    return has_terms_last ? index * line + term : term * line + index;
  }
  /// Neighbouring elements of a line.
  Temp load(Emitter& out, const Sym& index, const Sym& term, int lanes) const {
    return out.builder.load(buffer, offset(index, term), dtype, lanes, std::nullopt);
  }
  /// Stores a vector whose lanes are neighbouring terms, or else neighbouring rows or columns.
  void store(Emitter& out, const Sym& index, const Sym& term, Temp value,
             bool is_along_terms) const;

  int buffer = 0;
  DType dtype = DType::F32;
  int width = 0;  ///< Rows or columns.
  int terms = 0;
  bool has_terms_last = false;
  int line = 0;
};

struct Factor {
  Expr value;
  Indices side;  ///< The leaves of its rows or columns.
  Indices terms;
  Point point;  ///< With its other leaves set.
  Sym tile;     ///< Along its side, in units of a panel's width.
};

class Feeder {
 public:
  Feeder(Emitter& out, Factor factor, const Panel& panel, const Sym& thread, int threads);

  /// Loads a step's terms. Those past the end are zero.
  void fetch(const Sym& step) const;
  /// Stores what was last fetched.
  void deliver() const;

 private:
  /// A vector that the thread carries.
  struct Share {
    Sym index;
    Sym term;
    Point point;
    Register value;
  };

  Emitter& out_;
  Factor factor_;
  const Panel& panel_;
  bool is_along_terms_ = true;
  int lanes_ = 1;
  std::vector<Share> shares_;
};

}  // namespace ferrule::gpu
