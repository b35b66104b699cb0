// The graph executor: runs a static model's kernels in order.
#pragma once

#include "runtime/core/executor.hpp"
#include "runtime/core/spares.hpp"
#include "runtime/core/thread_pool.hpp"
#include "runtime/graph/plan.hpp"

namespace ferrule::runtime {

/// Each run borrows a context with its own arenas, and its own queue on any GPU.
class GraphExecutor final : public Executor {
 public:
  GraphExecutor(Plan plan, int threads);
  ~GraphExecutor() override;

  const Plan& plan() const { return plan_; }
  const Signature& signature() const override { return signature_; }
  int threads() const override { return pool_.threads(); }
  uint64_t max_memory_bytes() const override { return UINT64_MAX; }
  void run(Binding& binding, Profile* profile) const override;

 private:
  class Context;

  Plan plan_;
  Signature signature_;
  mutable ThreadPool pool_;
  mutable Spares<Context> contexts_;
};

}  // namespace ferrule::runtime
