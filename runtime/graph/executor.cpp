#include "runtime/graph/executor.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "runtime/core/kernel_host.hpp"
#include "runtime/core/transfer.hpp"
#include "runtime/formats/device_program.hpp"

namespace ferrule::runtime {
namespace {

using Kind = Plan::Place::Kind;

/// A check that the compiler wrote names the user's node.
[[noreturn]] void refuse_step(const Plan::Step& step, std::string_view reason) {
  if (reason.starts_with("node")) refuse(reason);
  refuse("kernel '", step.name, "' failed: ", reason);
}

/// Where kernels find one of the user's tensors.
class Slot {
 public:
  Slot(const Plan& plan, const formats::TensorType& type, DLDevice home)
      : view_(view_of(type, nullptr, home)),
        gpu_(is_gpu(home) ? plan.gpu : nullptr),
        alignment_(gpu_ != nullptr ? formats::kDeviceAlignment
                                   : std::max(plan.alignment, type.element_bytes())) {
    // Whether a tensor is as aligned as TVM's kernels assume is down to chance, run by run.
    if (plan.alignment > 1) use_stand_in();
  }

  const DLTensor& view() const { return view_; }
  /// Whether the kernels have a stand-in, since they cannot use the tensor where it is.
  bool is_apart() const { return is_apart_; }

  void attach(const DLTensor& tensor) {
    is_apart_ = tensor.data == nullptr || is_gpu(tensor.device) != (gpu_ != nullptr) ||
                !is_compact(tensor) || (start_of(tensor) & (alignment_ - 1)) != 0;
    if (is_apart_) return use_stand_in();
    view_.data = gpu_ != nullptr ? tensor.data : data_of(tensor);
    view_.byte_offset = gpu_ != nullptr ? tensor.byte_offset : 0;
  }

 private:
  void use_stand_in() {
    if (gpu_ == nullptr && !stand_in_) stand_in_ = allocate(compact_bytes(view_));
    if (gpu_ != nullptr && !gpu_stand_in_)
      gpu_stand_in_ = gpu_->allocate_lasting(compact_bytes(view_));
    view_.data = gpu_ != nullptr ? gpu_stand_in_.get() : stand_in_.get();
    view_.byte_offset = 0;
  }

  DLTensor view_;
  Gpu* gpu_;  ///< Null if the kernels need it on the host.
  size_t alignment_;
  bool is_apart_ = false;
  Memory stand_in_;
  GpuMemory gpu_stand_in_;
};

}  // namespace

/// All that one run changes.
class GraphExecutor::Context {
 public:
  [[gnu::cold]] Context(const Plan& plan, ThreadPool& pool) try
      : plan_(plan),
        host_(pool, plan.cost.shared_workspace_bytes, plan.cost.thread_workspace_bytes, UINT64_MAX),
        arena_(allocate_lasting(plan.arena_bytes)),
        tensors_(plan.arguments.size()),
        values_(plan.arguments.size()),
        codes_(plan.arguments.size(), kPackedTensor) {
    if (plan.gpu != nullptr) {
      gpu_arena_ = plan.gpu->allocate_lasting(plan.gpu_arena_bytes);
      queue_ = plan.session->make_queue(true);
      host_.use_gpu(queue_.get());
    }
    for (size_t i = 0; i < tensors_.size(); ++i) {
      tensors_[i] = view_of(plan.arguments[i].type, nullptr, plan.arguments[i].place.device);
      values_[i].pointer = &tensors_[i];
    }
    inputs_.reserve(plan.inputs.size());
    outputs_.reserve(plan.outputs.size());
    for (size_t i = 0; i < plan.inputs.size(); ++i)
      inputs_.push_back({plan, plan.inputs[i].type, plan.input_devices[i]});
    for (size_t i = 0; i < plan.outputs.size(); ++i)
      outputs_.push_back({plan, plan.outputs[i].type, plan.results[i].device});
  } catch (const std::bad_alloc&) {
    refuse("there is not enough memory for the model, which takes ", plan.arena_bytes,
           " bytes of tensors and ", plan.cost.shared_workspace_bytes, " of scratch");
  }

  void run(Binding& binding, Profile* profile) try {
    GpuRun gpu_run(queue_.get(),
                   profile != nullptr ? GpuQueue::Pace::Timed : GpuQueue::Pace::Ahead);
    const ThreadPool::Run keep_workers_awake(host_.pool());
    const Clock::time_point start = profile != nullptr ? Clock::now() : Clock::time_point();
    attach(binding);
    for (const Plan::Step& step : plan_.steps) {
      profile != nullptr ? time_step(step, start, *profile) : run_step(step);
    }
    deliver(binding);
    gpu_run.finish();
  } catch (const GpuComplaint& complaint) {
    refuse_step(plan_.steps[complaint.site], complaint.what());
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool is_written_in_place(size_t output) const {
    return plan_.results[output].kind == Kind::Output && plan_.results[output].index == output;
  }

  const DLTensor& output(Binding& binding, size_t index) const {
    return binding.output(index, plan_.results[index].device, queue_.get());
  }

  void attach(Binding& binding) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      inputs_[i].attach(binding.input(i));
      if (inputs_[i].is_apart()) copy_tensor(binding.input(i), inputs_[i].view(), queue_.get());
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (is_written_in_place(i)) outputs_[i].attach(output(binding, i));
    }
  }

  void point(DLTensor& tensor, const Plan::Place& place) const {
    const auto set = [&](const void* data, uint64_t offset) {
      tensor.data = const_cast<void*>(data);
      tensor.byte_offset = offset;
    };
    if (place.kind == Kind::Weight) return set(plan_.weights[place.index], 0);
    if (place.kind == Kind::Arena) {
      return is_gpu(place.device) ? set(gpu_arena_.get(), place.index)
                                  : set(arena_.get() + place.index, 0);
    }
    const DLTensor& view = (place.kind == Kind::Input ? inputs_ : outputs_)[place.index].view();
    set(view.data, view.byte_offset);
  }

  void run_step(const Plan::Step& step) {
    const size_t first = step.first_argument;
    const size_t count = step.argument_count;
    for (size_t i = first; i < first + count; ++i) point(tensors_[i], plan_.arguments[i].place);
    if (step.kernel == nullptr)
      return copy_tensor(tensors_[first], tensors_[first + 1], queue_.get());
    if (step.is_on_gpu) queue_->site = &step - plan_.steps.data();
    if (!host_.call(step.kernel, std::span(values_).subspan(first, count),
                    std::span(codes_).subspan(first, count))) {
      refuse_step(step, host_.error());
    }
  }

  [[gnu::cold]] void time_step(const Plan::Step& step, Clock::time_point start, Profile& profile) {
    const auto elapsed = [&] { return std::chrono::nanoseconds(Clock::now() - start).count(); };
    const int64_t began = elapsed();
    run_step(step);
    const int64_t took = step.is_on_gpu ? std::exchange(queue_->elapsed_ns, 0) : elapsed() - began;
    profile.push_back({step.name.c_str(), step.symbol.c_str(), static_cast<int64_t>(step.node),
                       began, took, step.flops, step.bytes});
  }

  /// Copies the results that kernels did not write straight into the user's tensors.
  void deliver(Binding& binding) const {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (plan_.inputs[i].is_assigned && inputs_[i].is_apart())
        copy_tensor(inputs_[i].view(), binding.input(i), queue_.get());
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (is_written_in_place(i) && !outputs_[i].is_apart()) continue;
      DLTensor result = outputs_[i].view();
      point(result, plan_.results[i]);
      copy_tensor(result, output(binding, i), queue_.get());
    }
  }

  const Plan& plan_;
  KernelHost host_;
  LastingMemory arena_;
  GpuMemory gpu_arena_;
  std::vector<Slot> inputs_;
  std::vector<Slot> outputs_;
  std::unique_ptr<GpuQueue> queue_;  ///< Null with no GPU.
  // One of each for every argument of every step.
  std::vector<DLTensor> tensors_;
  std::vector<PackedValue> values_;
  std::vector<int> codes_;
};

[[gnu::cold]] GraphExecutor::GraphExecutor(Plan plan, int threads)
    : plan_(std::move(plan)),
      signature_(plan_.inputs, plan_.outputs, plan_.state, plan_.gpu, plan_.subject),
      pool_(threads) {
  contexts_.borrow(plan_, pool_);  // So that a model that loads has the memory for one run.
}

[[gnu::cold]] GraphExecutor::~GraphExecutor() = default;

void GraphExecutor::run(Binding& binding, Profile* profile) const {
  contexts_.borrow(plan_, pool_)->run(binding, profile);
}

}  // namespace ferrule::runtime
