// Loops that cut an extent into tiles. A static extent gets exact code for its last tile; a free
// one gets a few smaller tiles, or a masked vector.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "loops/builder.hpp"
#include "schedule/vectorizer.hpp"

namespace ferrule::cpu {

struct Span {
  Sym first;
  int count = 1;
  Sym ordinal;  ///< How many spans come before it.
};

struct Split {
  std::string name;  ///< Of the loop variable.
  Sym extent;
  int size = 1;
  /// Gives the first and the last tile code of their own, so that guards on the edges fold away
  /// from the others.
  bool peel = false;
};

/// Spans of `size`, and then what is left.
void for_each_span(loops::Builder& builder, const Split& split,
                   const std::function<void(const Span&)>& body);

/// Spans of at most `size` that differ by at most one, so that none is too short to fill a
/// pipeline.
void for_each_even_span(loops::Builder& builder, const Split& split,
                        const std::function<void(const Span&)>& body);

/// Vectors may run across rows that are too short to fill one. A group of this many, which is near
/// `wanted`, holds whole rows, so each lane has the same column in every group. Nothing if the rows
/// are long enough, or the group would be too large.
std::optional<int> vectors_across_rows(const Sym& row, int lanes, int wanted);

/// Groups of up to `size` vectors of `lanes`.
void for_each_vectors(loops::Builder& builder, const Split& split, int lanes,
                      const std::function<void(const std::vector<Lanes>&)>& body);

}  // namespace ferrule::cpu
