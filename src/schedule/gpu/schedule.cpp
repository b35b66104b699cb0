#include "schedule/gpu/schedule.hpp"

#include <algorithm>

#include "schedule/gpu/in_place.hpp"
#include "schedule/gpu/prepare.hpp"
#include "schedule/gpu/sequential.hpp"
#include "schedule/gpu/teams.hpp"
#include "support/overloaded.hpp"

namespace ferrule::gpu {
namespace {

/// The local buffers that one grid hands to another are scratch memory on the device.
void declare_scratch(const Kernel& kernel, const std::vector<Team>& teams,
                     loops::Function& function) {
  for (const Team& team : teams) {
    for (const size_t stage : team.stages) {
      for (const expr::Read& read : reads_in(kernel.stages[stage].value)) {
        const std::optional<size_t> producer = stage_of_local(kernel, read.buffer);
        if (producer && std::ranges::count(team.stages, *producer) == 0)
          function.buffers[read.buffer].scope = loops::Buffer::Scope::Call;
      }
    }
  }
}

std::string kind_of(const Kernel& kernel, const std::vector<Team>& teams) {
  if (teams.empty()) return "map";
  const auto work = [&](const Team& team) {
    int64_t most = 0;
    for (const size_t stage : team.stages)
      most = std::max(most, typical_terms(kernel.stages[stage]));
    return most;
  };
  return match(
      std::ranges::max_element(teams, {}, work)->plan, [](const Maps&) { return "map"; },
      [](const Transpose&) { return "transpose"; }, [](const Rows&) { return "reduce"; },
      [](const Dense&) { return "dense"; }, [](const Attention&) { return "attention"; });
}

}  // namespace

Schedule schedule(Kernel kernel, const Gpu& gpu, const Chooser& choose) {
  Schedule result;
  const Planning planning{kernel, gpu, choose};
  if (!kernel.sequential) prepare(kernel, planning, result.packed_weights);
  result.function = declare_function(kernel);
  result.function.device = gpu.type;
  Emitter out(kernel, result.function);
  if (const std::optional<Node>& node = kernel.sequential) {
    emit_sequential(out, *node, gpu);
    result.kind = kind_of_sequential(*node);
  } else {
    const std::vector<Team> teams = form_teams(planning);
    declare_scratch(kernel, teams, result.function);
    for (const Team& team : teams)
      std::visit([&](const auto& plan) { emit(out, plan); }, team.plan);
    result.kind = kind_of(kernel, teams);
    result.in_place = find_in_place(kernel, teams);
  }
  result.function.body = out.builder.finish();
  return result;
}

}  // namespace ferrule::gpu
