#include "schedule/gpu/maps.hpp"

#include <algorithm>

namespace ferrule::gpu {
namespace {

Sym points_of(const Kernel& kernel, const Bundle& bundle) {
  return product(kernel.stages[bundle.stages.front()].domain);
}

void compute(Emitter& out, const Bundle& bundle, const Sym& vector, int lanes) {
  std::vector<std::pair<Point, Temp>> results;
  for (const size_t member : bundle.stages) {
    const Stage& stage = out.kernel.stages[member];
    Point point = spread(origin_of(stage.domain), leaves_of(stage.domain), vector, lanes);
    point.lanes.active.clear();
    results.emplace_back(point, out.vectorizer.evaluate(stage.value, point));
  }
  for (size_t i = 0; i < results.size(); ++i)
    out.vectorizer.store(out.kernel.stages[bundle.stages[i]], results[i].first, results[i].second);
}

/// The points that are left after the whole vectors get a thread each.
void emit_thread(Emitter& out, const Bundle& bundle, const Sym& thread) {
  const Sym points = points_of(out.kernel, bundle);
  const Sym vectors = points / bundle.lanes;
  const auto run = [&](const char* name, const Sym& index, const Sym& extent, int lanes) {
    if (extent.highest() > 0)
      compute(out, bundle, out.builder.bind(name, out.builder.index(index), extent), lanes);
  };
  const auto run_rest = [&] {
    const Sym point = vectors * bundle.lanes + (thread - vectors);
    out.builder.branch({points - 1 - point}, [&] { run("point", point, points, 1); });
  };
  out.builder.branch(
      {vectors - 1 - thread}, [&] { run("vector", thread, vectors, bundle.lanes); },
      points % bundle.lanes == 0 ? loops::Builder::Body() : run_rest);
}

}  // namespace

void choose_lanes(const Planning& planning, Bundle& bundle) {
  const Kernel& kernel = planning.kernel;
  constexpr int kMaxLanes = 8;
  int lanes = kMaxLanes;
  for (const size_t member : bundle.stages) {
    const Stage& stage = kernel.stages[member];
    lanes = std::min(
        {lanes, widest_lanes(kernel, stage.value), kVectorBytes / size_of(stage.value.dtype())});
    // Only in a whole buffer does a vector run on from one row into the next.
    if (stage.domain != kernel.buffers[stage.buffer].type.shape)
      lanes = dividing_lanes(stage.domain, lanes);
  }
  bundle.lanes = planning.offer_power(bundle.stages.front(), "lanes", lanes, kMaxLanes,
                                      "points for each thread");
}

void emit(Emitter& out, const Maps& maps) {
  Indices ends{0};
  for (const Bundle& bundle : maps.bundles) {
    const Sym points = points_of(out.kernel, bundle);
    ends.push_back(ends.back() +
                   ceil_div(points / bundle.lanes + points % bundle.lanes, kBlockThreads));
  }
  out.builder.grid(ends.back(), kBlockThreads, [&](const Sym& block, const Sym& thread) {
    if (maps.bundles.size() == 1)
      return emit_thread(out, maps.bundles[0], block * kBlockThreads + thread);
    for (size_t i = 0; i < maps.bundles.size(); ++i) {
      out.builder.branch({block - ends[i], ends[i + 1] - 1 - block}, [&] {
        const Sym own =
            out.builder.bind("block", out.builder.index(block - ends[i]), ends[i + 1] - ends[i]);
        emit_thread(out, maps.bundles[i], own * kBlockThreads + thread);
      });
    }
  });
}

}  // namespace ferrule::gpu
