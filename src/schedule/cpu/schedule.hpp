// CPU schedules: from a kernel's stages to loops. Every choice is computed from the shapes and from
// the target's vector width, registers and caches.
#pragma once

#include "schedule/schedule.hpp"
#include "support/target.hpp"

namespace ferrule::cpu {

Schedule schedule(Kernel kernel, const Target& target, const Setting& setting = {});

}  // namespace ferrule::cpu
