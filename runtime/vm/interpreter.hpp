// The state of one call, and the loop that runs its instructions.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/core/kernel_host.hpp"
#include "runtime/formats/message.hpp"
#include "runtime/vm/heap.hpp"
#include "runtime/vm/machine.hpp"

namespace ferrule::runtime::vm {

/// An instruction, as GpuQueue::site has it.
struct Site {
  uint32_t function;
  uint32_t position;
};

/// For one thread at a time. The verifier has checked every register, index and jump, so what is
/// left to check here is the values.
class Interpreter {
 public:
  Interpreter(const Program& program, const Limits& limits, ThreadPool& pool);

  /// The captured values and the arguments are as many as the function's parameters. The queue is
  /// null unless the program has a GPU.
  Value run(const Program::Function& function, std::span<Object* const> captured,
            std::span<Value> arguments, const Observer& observer, GpuQueue* queue);

  /// Lets go of all that a run held, whether it returned or failed.
  void finish() noexcept;

  std::unique_ptr<Interpreter> next_idle;

 private:
  using Function = Program::Function;
  using Clock = std::chrono::steady_clock;

  /// A function that waits for its callee.
  struct Frame {
    const Function* function;
    const Operation* call;
  };

  Value execute(const Operation*& at);
  Fault fault(const Operation& at, std::string_view reason, bool in_kernel) const;

  // The registers of the running function.
  Object* read(size_t source) const {
    if (registers_[source] == nullptr) refuse("register $", source, " is empty");
    return registers_[source];
  }
  template <class T>
  T& read(size_t source, Kind kind) const;
  const Tensor& read_on_host(size_t source) const;
  int64_t read_integer(size_t source) const;
  std::span<const int64_t> read_shape(size_t source);
  Object* get_field(const Operation& operation) const;
  /// Takes over one reference.
  void write(size_t result, Object* value) noexcept;
  void share(size_t result, Object* value) noexcept;
  void clear_registers() noexcept;

  // Control. Each that returns an operation gives the next to run.
  const Operation* jump(const Operation* from, int64_t offset);
  const Operation* call(const Operation* from, const Function& callee,
                        std::span<Object* const> captured);
  const Operation* call_closure(const Operation* from);
  void reserve_registers(size_t count);
  void count_step();
  void checkpoint();

  // Values. Each returns a new reference.
  Tensor* make_tensor(Storage& storage, const DLTensor& elements, std::span<const int64_t> shape,
                      uint64_t bytes);
  Tensor* new_tensor(DLDevice device, DLDataType dtype, std::span<const int64_t> shape,
                     uint64_t bytes);
  Tensor* copy_of(const Tensor& tensor, DLDevice device);
  Tensor* view(const Operation& operation, std::span<const int64_t> shape, uint64_t bytes);
  Tensor* reshape(const Operation& operation);
  Tensor* shape_tensor(const Operation& operation);
  Tensor* tag_tensor(const Operation& operation);
  Tensor* device_copy(const Operation& operation);
  Storage* new_storage(uint64_t bytes, size_t alignment, DLDevice device);
  Storage* allocate_storage(const Operation& operation);
  Record* make_record(const Operation& operation, Kind kind);

  // Kernels.
  void call_kernel(const Operation& operation);
  void pass(Object* argument, bool is_output, const Program::Kernel& kernel);
  void drop_copies() noexcept;
  void report(const Operation& operation, Clock::time_point began);

  const Program& program_;
  const Limits& limits_;
  Heap heap_;
  KernelHost host_;

  /// The registers of every frame, one after another. All past the running function's are null.
  std::vector<Object*> stack_;
  std::vector<Frame> frames_;
  size_t stack_used_ = 0;  ///< The most that the call has been charged for.
  const Function* function_ = nullptr;
  Object** registers_ = nullptr;

  const Observer* observer_ = nullptr;
  uint64_t steps_ = 0;
  uint64_t next_checkpoint_ = 0;  ///< In steps.
  int64_t next_poll_ms_ = 0;
  Clock::time_point start_;

  std::array<int64_t, formats::kMaxRank> shape_{};
  std::vector<PackedValue> arguments_;
  std::vector<int> codes_;
  std::vector<Object*> copies_;  ///< Of the arguments that were not aligned.
};

}  // namespace ferrule::runtime::vm
