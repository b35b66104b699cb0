// A map that reads along one axis and stores along another. A block loads a square along the first,
// turns it in its own memory, and computes along the second, so that both are coalesced.
#pragma once

#include <optional>
#include <vector>

#include "schedule/gpu/emitter.hpp"

namespace ferrule::gpu {

struct Transpose {
  size_t stage = 0;
  Sym loaded_axis;
  Sym stored_axis;
  std::vector<Expr> reads;  ///< Those that are turned.
  int side = 0;
};

std::optional<Transpose> match_transpose(const Planning& planning, size_t stage);

void emit(Emitter& out, const Transpose& plan);

}  // namespace ferrule::gpu
