// Makes a layer's arithmetic cheap on a small core, where requantising a sum can cost as much as
// forming it.
#pragma once

#include "schedule/micro/layer.hpp"

namespace ferrule::micro {

/// No integer result changes, for any input: a rule that needs a range proves it from the weights.
/// No elementary function is left.
void simplify_arithmetic(Layer& layer, Core core);

}  // namespace ferrule::micro
