#include "runtime/vm/machine.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "runtime/core/cpu_count.hpp"
#include "runtime/core/fork.hpp"
#include "runtime/formats/message.hpp"
#include "runtime/vm/devices.hpp"
#include "runtime/vm/interpreter.hpp"

namespace ferrule::runtime::vm {
namespace {

Limits with_defaults(Limits limits) {
  if (limits.max_call_depth == 0) limits.max_call_depth = 250'000;
  if (limits.max_memory_bytes == 0) limits.max_memory_bytes = available_memory() / 2;
  if (limits.max_steps == 0) limits.max_steps = 100'000'000;
  return limits;
}

std::string fault_message(const Program& program, size_t function, size_t position,
                          const std::string& reason, bool in_kernel) {
  const Program::Function& where = program.functions[function];
  const std::string what =
      in_kernel ? text("kernel '", program.kernels[where.code[position].numbers[0]].name, "'")
                : "the program";
  return text(what, " failed: ", reason, " (at instruction ", position, " of '", where.name, "')");
}

/// Looking through an ADT takes time, so it is left alone unless the program has other devices.
bool needs_placing(const Program& program, const Value& argument, DLDevice device) {
  if (argument.kind() == Kind::Tensor) return !same_device(argument.tensor().device, device);
  return std::ranges::any_of(program.devices, [](DLDevice it) { return it.device_type != kDLCPU; });
}

}  // namespace

Fault::Fault(const Program& program, size_t function, size_t position, std::string reason,
             bool in_kernel)
    : Error(fault_message(program, function, position, reason, in_kernel)),
      function(function),
      position(position),
      reason(std::move(reason)),
      in_kernel(in_kernel) {}

Machine::Machine(Program program, int threads, const Limits& limits)
    : program_(std::move(program)), limits_(with_defaults(limits)), pool_(threads) {}

Machine::~Machine() {
  while (idle_) idle_ = std::move(idle_->next_idle);
}

auto Machine::borrow_interpreter() const -> std::unique_ptr<Interpreter, GiveBack> {
  if (const auto lock = lock_process(); idle_) {
    Interpreter* interpreter = idle_.release();
    idle_ = std::move(interpreter->next_idle);
    return {interpreter, {this}};
  }
  return {new Interpreter(program_, limits_, pool_), {this}};
}

void Machine::GiveBack::operator()(Interpreter* interpreter) const {
  interpreter->finish();
  const auto lock = lock_process();
  interpreter->next_idle = std::move(machine->idle_);
  machine->idle_.reset(interpreter);
}

Value Machine::invoke(size_t function, std::span<Value> arguments, const Observer& observer,
                      GpuQueue* queue) const {
  if (function >= program_.functions.size()) refuse("the executable has no function ", function);
  return call(function, {}, arguments, observer, queue);
}

Value Machine::invoke(const Value& closure, std::span<Value> arguments,
                      const Observer& observer) const {
  const size_t function = closure.function();
  auto& record = *static_cast<Record*>(closure.get());
  if (record.program != program_.identity) refuse("the closure is from another virtual machine");
  return call(function, record.fields(), arguments, observer, nullptr);
}

void Machine::run_on_gpu(GpuQueue::Pace pace, std::span<const Value> arguments,
                         const std::function<void(GpuQueue&)>& body) const try {
  const std::vector<Value> held(arguments.begin(), arguments.end());
  const auto lane = lanes_.borrow(*program_.session);
  GpuRun run(lane->queue.get(), pace);
  body(*lane->queue);
  run.finish();
} catch (const GpuComplaint& complaint) {
  const auto [function, position] = std::bit_cast<Site>(complaint.site);
  throw Fault(program_, function, position, complaint.what(), true);
}

Value Machine::call(size_t function, std::span<Object* const> captured, std::span<Value> arguments,
                    const Observer& observer, GpuQueue* queue) const {
  if (program_.gpu != nullptr && queue == nullptr) {
    Value result;
    run_on_gpu(observer.on_kernel ? GpuQueue::Pace::Timed : GpuQueue::Pace::Waiting, arguments,
               [&](GpuQueue& it) { result = call(function, captured, arguments, observer, &it); });
    return result;
  }
  const Program::Function& callee = program_.functions[function];
  const std::span names = std::span(callee.parameters).subspan(captured.size());
  if (arguments.size() != names.size()) {
    std::string list;
    for (const std::string& name : names) list += text(list.empty() ? " ('" : ", '", name, "'");
    refuse("function '", callee.name, "' takes ", counted(names.size(), "argument"), list,
           list.empty() ? "" : ")", ", but got ", arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i]) refuse("the argument '", names[i], "' is empty");
    const DLDevice device = callee.parameter_devices[captured.size() + i];
    if (needs_placing(program_, arguments[i], device))
      arguments[i] = place_on(arguments[i], device, program_, queue);
  }
  const ThreadPool::Run keep_workers_awake(pool_);
  return borrow_interpreter()->run(callee, captured, arguments, observer, queue);
}

}  // namespace ferrule::runtime::vm
