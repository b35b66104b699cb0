// Small graphs for each kind of grid, and the GPUs that they are compiled for.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <vector>

#include "tests/harness/case_builder.hpp"
#include "tests/harness/free_sizes.hpp"

namespace ferrule::harness {

/// A GPU of one processor makes, for small tensors, the choices that a real one does for large.
inline Target gpu_target(const char* name, int processors = Gpu().processors,
                         bool has_tensor_cores = false) {
  Target target = find_target(name);
  Gpu gpu = target.gpu.value();
  gpu.processors = processors;
  gpu.has_tensor_cores = has_tensor_cores;
  target.gpu = gpu;
  return target;
}

using Values = std::vector<Value>;
using Body = std::function<Values(const Values& inputs)>;

inline Case case_of(const std::vector<Shape>& shapes, const Body& body, DType dtype = DType::F32,
                    Contents contents = {}) {
  CaseBuilder builder(0);
  Values inputs;
  for (const Shape& shape : shapes) inputs.push_back(builder.input(dtype, shape, contents));
  return builder.finish(body(inputs));
}

inline const Sym kRows = Sym::size("rows");
inline const Sym kLength = Sym::size("length");

/// Each run gives a value to kRows and to kLength.
inline FreeCase free_case_of(const std::vector<Shape>& shapes, const Body& body,
                             const std::vector<std::pair<int64_t, int64_t>>& runs,
                             DType dtype = DType::F32) {
  FreeCase example;
  Values inputs;
  for (const Shape& shape : shapes)
    inputs.push_back(example.graph.add_input(fmt::format("x{}", inputs.size()), {dtype, shape}));
  for (const Value result : body(inputs))
    example.graph.add_output(fmt::format("y{}", example.graph.outputs().size()), result);
  CaseBuilder builder(0);
  for (const auto& [rows, length] : runs) {
    const Assignment sizes{{{kRows, rows}, {kLength, length}}};
    std::vector<Array>& run = example.runs.emplace_back();
    for (const Shape& shape : shapes) run.push_back(builder.array(dtype, substitute(shape, sizes)));
  }
  return example;
}

}  // namespace ferrule::harness
