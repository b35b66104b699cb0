// A team is the stages that one grid computes.
#pragma once

#include <variant>
#include <vector>

#include "schedule/gpu/attention.hpp"
#include "schedule/gpu/maps.hpp"
#include "schedule/gpu/rows.hpp"
#include "schedule/gpu/transpose.hpp"

namespace ferrule::gpu {

struct Team {
  std::vector<size_t> stages;
  std::variant<Maps, Transpose, Rows, Dense, Attention> plan;
};

/// In an order in which they can run. Each stage joins the latest team that can take it.
std::vector<Team> form_teams(const Planning& planning);

}  // namespace ferrule::gpu
