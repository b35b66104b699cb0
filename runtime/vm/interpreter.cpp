#include "runtime/vm/interpreter.hpp"

#include <ctime>

#include "runtime/core/transfer.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::runtime::vm {
namespace {

using formats::Opcode;
using formats::TensorType;

constexpr DLDataType kInt32{kDLInt, 32, 1};
constexpr DLDataType kInt64{kDLInt, 64, 1};
constexpr int64_t kPollMilliseconds = 50;
/// A stack that a deep recursion has left larger than this is given back.
constexpr size_t kMaxIdleRegisters = 1 << 17;

/// Takes a few nanoseconds to read.
int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

uint64_t element_bytes(DLDataType dtype) { return (dtype.bits + 7) / 8; }

std::string type_text(DLDataType dtype, std::span<const int64_t> shape) {
  return TensorType{dtype, {shape.begin(), shape.end()}}.to_text();
}

std::string type_text(const Tensor& tensor) {
  return type_text(tensor.dlpack.dtype, shape_of(tensor.dlpack));
}

/// Refuses a shape that no tensor can have.
uint64_t bytes_for(DLDataType dtype, std::span<const int64_t> shape) {
  // Kernels get free sizes as the extents after a zero, and the product of those means nothing.
  if (!shape.empty() && shape.front() == 0 && std::ranges::min(shape) == 0) return 0;
  uint64_t bytes = element_bytes(dtype);
  uint64_t bound = bytes;  // With no zeros, so that strides cannot overflow either.
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bound, std::max<int64_t>(extent, 1), &bound) ||
        bound > formats::kMaxTensorBytes) {
      TensorType{dtype, {shape.begin(), shape.end()}}.verify("a tensor");
    }
    bytes *= extent;
  }
  return bytes;
}

bool is_integer(DLDataType dtype) { return dtype.code == kDLInt || dtype.code == kDLUInt; }

int64_t integer_at(const DLTensor& tensor, size_t index) {
  switch (tensor.dtype.bits) {
    case 64: return static_cast<const int64_t*>(tensor.data)[index];
    case 32: return static_cast<const int32_t*>(tensor.data)[index];
    case 16: return static_cast<const int16_t*>(tensor.data)[index];
    case 8: return static_cast<const int8_t*>(tensor.data)[index];
    default: return static_cast<const uint8_t*>(tensor.data)[index] != 0 ? 1 : 0;
  }
}

}  // namespace

[[gnu::cold]] Interpreter::Interpreter(const Program& program, const Limits& limits,
                                       ThreadPool& pool)
    : program_(program),
      limits_(limits),
      heap_(limits.max_memory_bytes),
      host_(pool, program.shared_workspace_bytes, program.thread_workspace_bytes) {}

Value Interpreter::run(const Function& function, std::span<Object* const> captured,
                       std::span<Value> arguments, const Observer& observer, GpuQueue* queue) {
  heap_.begin_call();
  host_.use_gpu(queue);
  observer_ = &observer;
  steps_ = 0;
  next_checkpoint_ = 0;
  if (observer.should_stop) next_poll_ms_ = coarse_milliseconds() + kPollMilliseconds;
  if (observer.on_kernel) start_ = Clock::now();

  function_ = &function;
  const Operation* at = function.code.data();
  try {
    reserve_registers(function.registers);
    registers_ = stack_.data();
    Object** parameter = registers_;
    for (Object* value : captured) *parameter++ = retain(value);
    for (Value& value : arguments) *parameter++ = value.release();
    return execute(at);
  } catch (const Fault&) {
    throw;
  } catch (const Error& error) {
    throw fault(*at, error.what(), false);
  }
}

void Interpreter::finish() noexcept {
  drop_copies();
  for (size_t i = 0; i < stack_used_; ++i) heap_.release(std::exchange(stack_[i], nullptr));
  stack_used_ = 0;
  registers_ = nullptr;
  frames_.clear();
  if (stack_.size() > kMaxIdleRegisters) {
    stack_ = std::vector<Object*>();
    frames_ = std::vector<Frame>();
  }
  heap_.end_call();
}

[[gnu::cold]] Fault Interpreter::fault(const Operation& at, std::string_view reason,
                                       bool in_kernel) const {
  return {program_, static_cast<size_t>(function_ - program_.functions.data()),
          static_cast<size_t>(&at - function_->code.data()), std::string(reason), in_kernel};
}

template <class T>
inline T& Interpreter::read(size_t source, Kind kind) const {
  Object* value = read(source);
  if (value->kind != kind) {
    refuse("register $", source, " holds ", kind_name(value->kind), ", not ", kind_name(kind));
  }
  return *static_cast<T*>(value);
}

inline const Tensor& Interpreter::read_on_host(size_t source) const {
  const auto& tensor = read<Tensor>(source, Kind::Tensor);
  if (is_gpu(tensor.dlpack.device)) refuse("register $", source, " is read, but is on the GPU");
  return tensor;
}

inline int64_t Interpreter::read_integer(size_t source) const {
  const Tensor& tensor = read_on_host(source);
  if (tensor.bytes == 0 || !is_integer(tensor.dlpack.dtype)) {
    refuse("register $", source, " holds ", type_text(tensor), ", not an integer");
  }
  return integer_at(tensor.dlpack, 0);
}

std::span<const int64_t> Interpreter::read_shape(size_t source) {
  const Tensor& tensor = read_on_host(source);
  const DLTensor& extents = tensor.dlpack;
  if (extents.ndim == 0) return {};
  if (extents.ndim > 1 || extents.shape[0] > std::ssize(shape_) || !is_integer(extents.dtype)) {
    refuse("register $", source, " holds ", type_text(tensor), ", not a shape of up to ",
           shape_.size(), " dimensions");
  }
  const std::span shape = std::span(shape_).first(extents.shape[0]);
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = integer_at(extents, axis);
  return shape;
}

inline void Interpreter::write(size_t result, Object* value) noexcept {
  heap_.release(std::exchange(registers_[result], value));
}

inline void Interpreter::share(size_t result, Object* value) noexcept {
  if (registers_[result] != value) write(result, retain(value));
}

void Interpreter::clear_registers() noexcept {
  for (Object*& value : std::span(registers_, function_->registers)) {
    if (value != nullptr) heap_.release(std::exchange(value, nullptr));
  }
}

Value Interpreter::execute(const Operation*& at) {
  for (;;) {
    const Operation& operation = *at;
    const uint32_t result = operation.result;
    const auto& [a, b, c] = operation.sources;
    switch (operation.opcode) {
      case Opcode::Move: share(result, read(a)); break;
      case Opcode::KillRegister: write(result, nullptr); break;
      case Opcode::LoadConst:
      case Opcode::LoadConsti: share(result, operation.literal); break;

      case Opcode::AllocStorage: write(result, allocate_storage(operation)); break;
      case Opcode::AllocTensor:
        write(result, view(operation, operation.list, operation.bytes));
        break;
      case Opcode::AllocTensorReg: {
        const std::span<const int64_t> shape = read_shape(c);
        write(result, view(operation, shape, bytes_for(operation.dtype, shape)));
        break;
      }
      case Opcode::ReshapeTensor: write(result, reshape(operation)); break;
      case Opcode::ShapeOf: write(result, shape_tensor(operation)); break;
      case Opcode::DeviceCopy: write(result, device_copy(operation)); break;
      case Opcode::InvokePacked: call_kernel(operation); break;

      case Opcode::AllocADT: write(result, make_record(operation, Kind::Adt)); break;
      case Opcode::AllocClosure: write(result, make_record(operation, Kind::Closure)); break;
      case Opcode::GetField: share(result, get_field(operation)); break;
      case Opcode::GetTag: write(result, tag_tensor(operation)); break;

      case Opcode::Goto: at = jump(at, operation.numbers[0]); continue;
      case Opcode::If:
        at = jump(at, operation.numbers[read_integer(a) == read_integer(b) ? 0 : 1]);
        continue;
      case Opcode::Invoke: at = call(at, program_.functions[operation.numbers[0]], {}); continue;
      case Opcode::InvokeClosure: at = call_closure(at); continue;
      case Opcode::Ret: {
        Object* value = read(a);
        registers_[a] = nullptr;
        clear_registers();
        if (frames_.empty()) return Value(value);
        function_ = frames_.back().function;
        at = frames_.back().call;
        frames_.pop_back();
        registers_ -= function_->registers;
        write(at->result, value);
        break;
      }
      case Opcode::Fatal:
        refuse("it reached a fatal instruction, as when no clause of a match applies");
    }
    ++at;
  }
}

inline const Operation* Interpreter::jump(const Operation* from, int64_t offset) {
  if (offset < 0) count_step();
  return from + offset;
}

const Operation* Interpreter::call_closure(const Operation* from) {
  auto& closure = read<Record>(from->sources[0], Kind::Closure);
  if (closure.program != program_.identity)
    refuse("it calls a closure from another virtual machine");
  const Function& callee = program_.functions[closure.tag];
  if (closure.count + from->list.size() != callee.parameters.size()) {
    refuse("it passes ", counted(from->list.size(), "argument"), " to a closure of '", callee.name,
           "' that takes ", callee.parameters.size() - closure.count);
  }
  return call(from, callee, closure.fields());
}

const Operation* Interpreter::call(const Operation* from, const Function& callee,
                                   std::span<Object* const> captured) {
  count_step();
  if (!from->is_tail_call && frames_.size() + 1 >= limits_.max_call_depth) {
    refuse("the recursion is too deep: the limit, max_call_depth, is ", limits_.max_call_depth);
  }
  const size_t base = registers_ - stack_.data();
  reserve_registers(base + function_->registers + callee.registers);
  registers_ = stack_.data() + base;

  Object** const parameters = registers_ + function_->registers;
  Object** end = parameters;
  for (Object* value : captured) *end++ = retain(value);
  for (const int64_t source : from->list) *end++ = retain(read(source));
  if (from->is_tail_call) {
    clear_registers();
    for (Object **value = parameters, **to = registers_; value != end; ++value, ++to) {
      *to = std::exchange(*value, nullptr);
    }
  } else {
    frames_.push_back({function_, from});
    registers_ = parameters;
  }
  function_ = &callee;
  return callee.code.data();
}

/// It may move the stack.
inline void Interpreter::reserve_registers(size_t count) {
  if (count <= stack_used_) return;
  heap_.charge((count - stack_used_) * sizeof(void*) + sizeof(Frame));
  if (count > stack_.size()) stack_.resize(count);
  stack_used_ = count;
}

inline void Interpreter::count_step() {
  if (++steps_ > next_checkpoint_) checkpoint();
}

/// A step may take any time at all, so where the caller can stop the run, each reads the clock.
void Interpreter::checkpoint() {
  if (steps_ > limits_.max_steps) {
    refuse("a loop or a recursion has not ended: the limit, max_steps, is ", limits_.max_steps);
  }
  if (!observer_->should_stop) {
    next_checkpoint_ = limits_.max_steps;
  } else if (const int64_t now = coarse_milliseconds(); now >= next_poll_ms_) {
    next_poll_ms_ = now + kPollMilliseconds;
    if (observer_->should_stop()) refuse("it was interrupted");
  }
}

inline Storage* Interpreter::new_storage(uint64_t bytes, size_t alignment, DLDevice device) {
  return is_gpu(device) ? heap_.allocate_gpu_storage(bytes, device, *host_.gpu())
                        : heap_.allocate_storage(bytes, alignment, device);
}

Storage* Interpreter::allocate_storage(const Operation& operation) {
  const int64_t bytes =
      operation.list.empty() ? read_integer(operation.sources[0]) : operation.bytes;
  if (bytes < 0) refuse("it asks for a storage of ", bytes, " bytes");
  // In a loop, the register holds the last turn's storage, which may serve again.
  write(operation.result, nullptr);
  const auto [alignment, device] = operation.numbers;
  return new_storage(bytes, alignment, program_.devices[device]);
}

inline Tensor* Interpreter::make_tensor(Storage& storage, const DLTensor& elements,
                                        std::span<const int64_t> shape, uint64_t bytes) {
  return new (heap_.allocate_object(Tensor::size_for(shape.size())))
      Tensor(&storage, elements, shape, bytes);
}

Tensor* Interpreter::new_tensor(DLDevice device, DLDataType dtype, std::span<const int64_t> shape,
                                uint64_t bytes) {
  Storage* storage = new_storage(bytes, 1, device);
  const Value holder(storage);
  return make_tensor(*storage, {storage->data, device, 0, dtype}, shape, bytes);
}

Tensor* Interpreter::copy_of(const Tensor& tensor, DLDevice device) {
  Tensor* copy = new_tensor(device, tensor.dlpack.dtype, shape_of(tensor.dlpack), tensor.bytes);
  Value holder(copy);
  if (tensor.bytes > 0) copy_tensor(tensor.dlpack, copy->dlpack, host_.gpu());
  return static_cast<Tensor*>(holder.release());
}

Tensor* Interpreter::view(const Operation& operation, std::span<const int64_t> shape,
                          uint64_t bytes) {
  auto& storage = read<Storage>(operation.sources[0], Kind::Storage);
  const int64_t offset = read_integer(operation.sources[1]);
  if (static_cast<uint64_t>(offset) > storage.bytes || bytes > storage.bytes - offset) {
    refuse(type_text(operation.dtype, shape), " at byte ", offset, " does not fit in a storage of ",
           storage.bytes, " bytes");
  }
  if ((offset & (element_bytes(operation.dtype) - 1)) != 0) {
    refuse(type_text(operation.dtype, shape), " at byte ", offset, " is not aligned");
  }
  DLTensor elements{storage.data, storage.device, 0, operation.dtype};
  if (is_gpu(storage.device)) {
    elements.byte_offset = offset;
  } else {
    elements.data = storage.data + offset;
  }
  return make_tensor(storage, elements, shape, bytes);
}

Tensor* Interpreter::reshape(const Operation& operation) {
  const auto& tensor = read<Tensor>(operation.sources[0], Kind::Tensor);
  const std::span<const int64_t> shape = read_shape(operation.sources[1]);
  const uint64_t bytes = bytes_for(tensor.dlpack.dtype, shape);
  if (bytes > tensor.bytes) refuse(list_text(shape), " does not fit in ", type_text(tensor));
  return make_tensor(*tensor.storage, tensor.dlpack, shape, bytes);
}

Tensor* Interpreter::shape_tensor(const Operation& operation) {
  const std::span shape = shape_of(read<Tensor>(operation.sources[0], Kind::Tensor).dlpack);
  const int64_t rank = std::ssize(shape);
  Tensor* result = new_tensor(program_.host, kInt64, {&rank, 1}, shape.size_bytes());
  std::ranges::copy(shape, static_cast<int64_t*>(result->dlpack.data));
  return result;
}

Tensor* Interpreter::tag_tensor(const Operation& operation) {
  const int32_t tag = read<Record>(operation.sources[0], Kind::Adt).tag;
  const int64_t one = 1;
  Tensor* result = new_tensor(program_.host, kInt32, {&one, 1}, sizeof(tag));
  *static_cast<int32_t*>(result->dlpack.data) = tag;
  return result;
}

Tensor* Interpreter::device_copy(const Operation& operation) {
  const auto& tensor = read<Tensor>(operation.sources[0], Kind::Tensor);
  const auto [from, to] = operation.numbers;
  if (!same_device(tensor.dlpack.device, program_.devices[from])) {
    refuse("it copies from device ", from, " a tensor that is not there");
  }
  return copy_of(tensor, program_.devices[to]);
}

Record* Interpreter::make_record(const Operation& operation, Kind kind) {
  const std::vector<int64_t>& sources = operation.list;
  // Nothing may fail once the record exists.
  for (const int64_t source : sources) read(source);
  auto* record = new (heap_.allocate_object(Record::size_for(sources.size())))
      Record(kind, operation.numbers[0], sources.size(), program_.identity);
  for (size_t i = 0; i < sources.size(); ++i) record->fields()[i] = retain(registers_[sources[i]]);
  return record;
}

Object* Interpreter::get_field(const Operation& operation) const {
  auto& adt = read<Record>(operation.sources[0], Kind::Adt);
  const size_t index = operation.numbers[0];
  if (index >= adt.count) {
    refuse("it reads field ", index, " of an ADT with ", counted(adt.count, "field"));
  }
  return adt.fields()[index];
}

}  // namespace ferrule::runtime::vm
