#include "schedule/micro/schedule.hpp"

#include <algorithm>

#include "loops/dead_code.hpp"
#include "schedule/cpu/sequential.hpp"
#include "schedule/micro/dense.hpp"
#include "schedule/micro/nest.hpp"
#include "schedule/schedule.hpp"
#include "support/overloaded.hpp"

namespace ferrule::micro {
namespace {

using Scope = loops::Buffer::Scope;

loops::Function declare_buffers(const Layer& layer) {
  loops::Function function;
  for (int buffer = 0; buffer < layer.kernel.buffers.size(); ++buffer) {
    const Buffer& source = layer.kernel.buffers[buffer];
    loops::Buffer& memory =
        function.buffers.emplace_back(layer.kernel.name_of(buffer), source.type);
    if (const auto weights = layer.weights.find(buffer); weights != layer.weights.end()) {
      memory.scope = Scope::Constant;
      memory.contents = weights->second;
    } else if (source.role == Buffer::Role::Local) {
      memory.scope = Scope::Call;
    } else {
      memory.scope = Scope::Argument;
      function.arguments.push_back(buffer);
    }
  }
  return function;
}

/// The loops of a larger CPU serve, with vectors of one lane.
Routine schedule_sequential(const Layer& layer, const Node& node) {
  Routine routine{declare_buffers(layer)};
  const DType input = layer.kernel.buffers[node.operands.front()].type.dtype;
  cpu::emit_sequential(layer.kernel, {.vector_bytes = size_of(input) == 8 ? 8 : 4},
                       routine.function);
  for (loops::Buffer& buffer : routine.function.buffers) {
    if (buffer.scope == Scope::Thread) buffer.scope = Scope::Call;
  }
  routine.kind = kind_of_sequential(node);
  return routine;
}

std::string kind_of(const Stage& stage) {
  const std::optional<Expr> reduction = reduction_of(stage);
  if (!reduction) return "map";
  bool has_product = false;
  for_each_node(*reduction,
                [&](const Expr& node) { has_product = has_product || node.is(Op::Mul); });
  return has_product ? "product" : "reduce";
}

Routine schedule_stages(Layer& layer, Core core, std::optional<int> by_rows) {
  Routine routine{.kind = "map"};
  Emitter out(layer, core);
  if (by_rows)
    routine.row = out.builder.variable("y", layer.kernel.stages.front().domain[*by_rows]);
  for (const Stage& stage : layer.kernel.stages) {
    if (is_empty(stage.domain)) continue;
    Region region = Region::whole(stage.domain);
    if (by_rows) {
      region.origin[*by_rows] = routine.row.value();
      region.extents[*by_rows] = 1;
    }
    const bool is_dense = emit_dense(out, stage, region);
    if (!is_dense) emit_nest(out, stage, region);
    if (routine.kind == "map") routine.kind = is_dense ? "dense" : kind_of(stage);
  }
  routine.function = declare_buffers(layer);
  routine.function.body = out.builder.finish();
  return routine;
}

Routine tidied(Routine routine) {
  remove_dead_code(routine.function);
  return routine;
}

void keep_in_ring(Kernel& kernel, int buffer, int64_t rows) {
  Shape& shape = kernel.buffers[buffer].type.shape;
  const int axis = row_axis(shape).value();
  shape[axis] = rows;
  const auto wrapped = [&](const Indices& indices) {
    return with_extent(indices, axis, indices[axis] % rows);
  };
  for (Stage& stage : kernel.stages) {
    if (stage.buffer == buffer) stage.position = wrapped(stage.position);
    stage.value = replace_reads(stage.value, buffer, [&](const Indices& indices) {
      return kernel.read(buffer, wrapped(indices));
    });
  }
}

int64_t count_instructions(const loops::Block& block) {
  constexpr int64_t kBranchInstructions = 3;
  int64_t count = 0;
  for (const loops::Statement& statement : block) {
    count += match(
        statement.kind,
        [](const loops::Define& define) -> int64_t {
          const loops::Operation& operation = define.operation;
          return std::holds_alternative<Scalar>(operation) ||
                         std::holds_alternative<loops::Register>(operation) ||
                         operation == loops::Operation(Op::Cast)
                     ? 0
                     : 1;
        },
        [](const loops::Assign&) -> int64_t { return 0; },
        [&](const loops::For& loop) {
          return (loop.variable.highest() + 1) *
                 (count_instructions(loop.body) + kBranchInstructions);
        },
        [&](const loops::If& branch) {
          return count_instructions(branch.then) + kBranchInstructions;
        },
        [](const auto&) -> int64_t { return 1; });
  }
  return count;
}

}  // namespace

std::optional<int> row_axis(const Shape& shape) {
  const auto found = std::ranges::find_if(shape, [](const Sym& extent) { return extent != 1; });
  return found != shape.end() ? std::optional(static_cast<int>(found - shape.begin()))
                              : std::nullopt;
}

Routine schedule(Layer layer, Core core) {
  const std::optional<Node>& sequential = layer.kernel.sequential;
  return tidied(sequential ? schedule_sequential(layer, *sequential)
                           : schedule_stages(layer, core, std::nullopt));
}

bool can_run_by_rows(const Layer& layer) {
  const Shape& shape = layer.kernel.buffers[layer.output].type.shape;
  const std::optional<int> axis = row_axis(shape);
  return axis && !layer.kernel.sequential && !is_empty(shape) &&
         std::ranges::all_of(layer.kernel.stages, [&](const Stage& stage) {
           return stage.position[*axis] == Sym::axis(*axis, shape[*axis]) &&
                  stage.domain[*axis] == shape[*axis];
         });
}

Routine schedule_row(Layer layer, Core core, const Rings& rings) {
  const std::optional<int> axis = row_axis(layer.kernel.buffers[layer.output].type.shape);
  for (const auto& [buffer, rows] : rings) keep_in_ring(layer.kernel, buffer, rows);
  return tidied(schedule_stages(layer, core, axis));
}

int64_t estimate_instructions(const Routine& routine) {
  constexpr int64_t kCallInstructions = 40;
  return count_instructions(routine.function.body) + kCallInstructions;
}

}  // namespace ferrule::micro
