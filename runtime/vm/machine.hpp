// The virtual machine: runs a program's functions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "ferrule/error.hpp"
#include "runtime/core/spares.hpp"
#include "runtime/core/thread_pool.hpp"
#include "runtime/vm/program.hpp"
#include "runtime/vm/value.hpp"

namespace ferrule::runtime::vm {

/// What one call may take. Zero stands for the default.
struct Limits {
  /// The calls in progress, not counting those in tail position. The default is 250,000.
  uint64_t max_call_depth = 0;
  /// The storage, values and frames that it holds at once. The default is half of the memory that
  /// the process may use.
  uint64_t max_memory_bytes = 0;
  /// Its backward jumps and calls, of which an endless run has no end. The default is 100,000,000.
  uint64_t max_steps = 0;
};

/// A kernel call that has just returned.
struct KernelCall {
  size_t function = 0;
  size_t position = 0;  ///< Of the instruction, in its function.
  size_t kernel = 0;    ///< A position in Program::kernels.
  /// The inputs, then the outputs. They are valid only during the report.
  std::span<const DLTensor* const> arguments;
  int64_t start_ns = 0;  ///< Since the run began, less the time that reports took.
  int64_t duration_ns = 0;
};

/// Both are called on the thread that made the call. Either may be empty, and either may throw.
struct Observer {
  std::function<void(const KernelCall&)> on_kernel;
  /// Asked about every 50 ms while the call loops or recurses. If it says so, the call fails.
  std::function<bool()> should_stop;
};

/// An instruction that failed. The message ends by saying where it is.
class Fault : public Error {
 public:
  Fault(const Program& program, size_t function, size_t position, std::string reason,
        bool in_kernel);

  size_t function;
  size_t position;
  std::string reason;  ///< With no word of where. If a kernel failed, it is the kernel's own.
  bool in_kernel;
};

class Interpreter;

/// Any number of threads may use one machine at once. Each call borrows an interpreter with frames
/// and a pool of storage of its own. A call that fails leaves the machine as it was.
class Machine {
 public:
  Machine(Program program, int threads, const Limits& limits = {});
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  const Program& program() const { return program_; }
  int threads() const { return pool_.threads(); }
  /// With the defaults filled in.
  const Limits& limits() const { return limits_; }

  /// Takes the arguments and leaves them empty, so that the storage of one that nothing else refers
  /// to is reused once the function is done with it. The result may share memory with the
  /// arguments and the constants. Unless it is given a queue by run_on_gpu(), it waits for any GPU.
  Value invoke(size_t function, std::span<Value> arguments, const Observer& observer = {},
               GpuQueue* queue = nullptr) const;

  /// The same for a closure that this machine returned.
  Value invoke(const Value& closure, std::span<Value> arguments,
               const Observer& observer = {}) const;

  /// Makes one run on the program's GPU of all that `body` queues, and turns a kernel's complaint
  /// into a Fault. The arguments' memory, which other streams may have made, is held to its end.
  void run_on_gpu(GpuQueue::Pace pace, std::span<const Value> arguments,
                  const std::function<void(GpuQueue&)>& body) const;

 private:
  struct Lane {
    explicit Lane(GpuSession& session) : queue(session.make_queue(false)) {}
    std::unique_ptr<GpuQueue> queue;
  };

  struct GiveBack {
    const Machine* machine;
    void operator()(Interpreter* interpreter) const;
  };
  std::unique_ptr<Interpreter, GiveBack> borrow_interpreter() const;
  Value call(size_t function, std::span<Object* const> captured, std::span<Value> arguments,
             const Observer& observer, GpuQueue* queue) const;

  Program program_;
  Limits limits_;
  mutable ThreadPool pool_;
  mutable Spares<Lane> lanes_;
  mutable std::unique_ptr<Interpreter> idle_;  ///< A list, guarded by the process's lock.
};

}  // namespace ferrule::runtime::vm
