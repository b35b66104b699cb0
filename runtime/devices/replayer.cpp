#include "runtime/devices/replayer.hpp"

#include <algorithm>
#include <utility>

namespace ferrule::runtime::devices {
namespace {

/// Fewer are launched sooner one by one than a graph is updated and launched.
constexpr size_t kLeastGraphLaunches = 4;

}  // namespace

void Replayer::add(const Launch& launch) {
  if (waiting_count_ == waiting_.size()) waiting_.emplace_back();
  waiting_[waiting_count_] = launch;
  ++waiting_count_;
}

void Replayer::submit(void* stream) {
  const auto launches = std::span(waiting_).first(std::exchange(waiting_count_, 0));
  if (launches.size() >= kLeastGraphLaunches) {
    if (next_batch_ == batches_.size()) batches_.emplace_back();
    Batch& batch = batches_[next_batch_++];
    if (std::ranges::equal(launches, batch.launches, {}, &Launch::function, &Launch::function))
      return replay(batch, launches, stream);
    batch = {{launches.begin(), launches.end()}};
  }
  for (const Launch& launch : launches) device_.launch(stream, launch);
}

/// A graph is dropped if anything fails, since what it holds is then unknown.
void Replayer::replay(Batch& batch, std::span<const Launch> launches, void* stream) {
  std::unique_ptr<LaunchGraph> graph = std::move(batch.graph);
  for (size_t i = 0; i < launches.size(); ++i) {
    if (launches[i] == batch.launches[i]) continue;
    if (graph) graph->replace(i, launches[i]);
    batch.launches[i] = launches[i];
  }
  if (!graph) graph = device_.make_graph(launches);
  graph->launch(stream);
  batch.graph = std::move(graph);
}

}  // namespace ferrule::runtime::devices
