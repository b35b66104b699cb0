// Maps and copies that read along one axis and store along another.
//
// They run in square blocks. The parts of a value that would otherwise be gathered lane by lane are
// evaluated down the block's columns, where their reads are contiguous, and transposed in
// registers. The rest is evaluated along the rows, and stored.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "schedule/cpu/plan.hpp"
#include "schedule/vectorizer.hpp"

namespace ferrule::cpu {

struct Transposition {
  int row_axis = 0;         ///< The reads of the parts are contiguous along it.
  std::vector<Expr> parts;  ///< Nodes of the stages' values.
};

/// How stages that share their loops can run in blocks over a region of these extents, if that
/// saves them from gathering.
std::optional<Transposition> find_transposition(const Vectorizer& vectorizer,
                                                std::span<const Stage> stages, const Plan& plan,
                                                const Shape& extents);

/// Turns the plan of a map into that of a transpose, tasks included, if the stage is one.
std::optional<Plan> plan_transpose(const Kernel& kernel, const Stage& stage, Plan plan,
                                   const Target& target);

/// Points of a domain, seen as a matrix. Its rows and its columns may each span several axes.
struct Plane {
  Sym rows;
  Sym columns;
  std::function<Point(const Sym& row, const Sym& column)> at;
};

/// Computes each point of the plane once, so an output may be in the memory of an input.
void emit_transpose(const Vectorizer& vectorizer, std::span<const Stage> stages, const Plan& plan,
                    const Transposition& transposition, const Plane& plane);

}  // namespace ferrule::cpu
