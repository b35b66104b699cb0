#include "runtime/vm/value.hpp"

#include <cstring>
#include <vector>

#include "runtime/core/memory.hpp"
#include "runtime/core/transfer.hpp"
#include "runtime/formats/message.hpp"
#include "runtime/vm/heap.hpp"

namespace ferrule::runtime::vm {
namespace {

/// Frees objects outside any call.
struct SystemAllocator {
  static void free_object(void* object, size_t /*bytes*/) { operator delete(object); }
  static void free_storage(Storage* storage) { Heap::send_home(storage); }
};

template <class T>
T& as(const Value& value, Kind kind) {
  if (value.kind() != kind)
    refuse("the value is ", kind_name(value.kind()), ", not ", kind_name(kind));
  return *static_cast<T*>(value.get());
}

Record& record_of(const Value& value) {
  return as<Record>(value, value.kind() == Kind::Closure ? Kind::Closure : Kind::Adt);
}

/// The host has other names, which the user never sees.
DLDevice public_device(DLDevice device) { return is_gpu(device) ? device : kHost; }

Value make_tensor(Storage::Origin origin, const DLTensor& like, std::shared_ptr<const void> owner) {
  auto* storage = new Storage(origin, std::move(owner));
  const Value holder(storage);
  const bool is_on_gpu = is_gpu(like.device);
  storage->device = public_device(like.device);
  storage->data = is_on_gpu ? static_cast<std::byte*>(like.data) : data_of(like);
  storage->bytes = compact_bytes(like);
  const bool is_bool = formats::same_dtype(like.dtype, formats::kTvmBool);
  const DLTensor elements{.data = storage->data,
                          .device = storage->device,
                          .dtype = is_bool ? formats::kTvmBool : like.dtype,
                          .byte_offset = is_on_gpu ? like.byte_offset : 0};
  return Value(new (operator new(Tensor::size_for(like.ndim)))
                   Tensor(storage, elements, shape_of(like), storage->bytes));
}

/// A tensor that the user has, and the value that keeps its elements.
struct Export {
  DLManagedTensor managed;
  Value value;
  std::vector<int64_t> shape_and_strides;
};

void delete_export(DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }

OwnedTensor share_tensor(Value tensor) {
  const DLTensor& elements = tensor.tensor();
  const int rank = elements.ndim;
  std::vector<int64_t> numbers(2 * rank);
  int64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    numbers[axis] = elements.shape[axis];
    numbers[rank + axis] = stride;
    stride *= std::max<int64_t>(elements.shape[axis], 1);
  }
  auto* shared = new Export{{}, std::move(tensor), std::move(numbers)};
  int64_t* shape = shared->shape_and_strides.data();
  shared->managed = {{elements.data, public_device(elements.device), rank,
                      public_dtype(elements.dtype), shape, shape + rank, elements.byte_offset},
                     shared,
                     delete_export};
  return OwnedTensor(&shared->managed);
}

}  // namespace

const char* kind_name(Kind kind) {
  switch (kind) {
    case Kind::Tensor: return "a tensor";
    case Kind::Adt: return "an ADT";
    case Kind::Closure: return "a closure";
    case Kind::Storage: break;
  }
  return "a storage";
}

Value::Value(const Value& other) : object_(other ? retain(other.object_) : nullptr) {}

Value::~Value() {
  SystemAllocator allocator;
  if (object_ != nullptr && object_->drop()) destroy(object_, allocator);
}

Value Value::allocate(const formats::TensorType& type) {
  const std::shared_ptr<std::byte> memory = runtime::allocate(type.bytes());
  return make_tensor(Storage::Origin::Copy, view_of(type, memory.get()), memory);
}

Value Value::copy_to(DLDevice device, const DLTensor& tensor, GpuQueue* queue) {
  const formats::TensorType type = type_of(tensor);
  const GpuMemory memory = is_gpu(device) ? allocate_on(device, type.bytes(), queue) : nullptr;
  Value result =
      memory ? make_tensor(Storage::Origin::Copy, view_of(type, memory.get(), device), memory)
             : allocate(type);
  copy_tensor(tensor, result.tensor(), queue);
  return result;
}

Value Value::borrow(const DLTensor& tensor, std::shared_ptr<const void> owner) {
  const bool is_usable = tensor.data != nullptr && is_compact(tensor) &&
                         start_of(tensor) % ((tensor.dtype.bits + 7) / 8) == 0;
  if (!is_usable) return copy(tensor);
  return make_tensor(Storage::Origin::Borrowed, tensor, std::move(owner));
}

Value Value::adt(int32_t tag, std::span<const Value> fields) {
  for (size_t i = 0; i < fields.size(); ++i) {
    if (!fields[i]) refuse("field ", i, " of the ADT is empty");
  }
  auto* record =
      new (operator new(Record::size_for(fields.size()))) Record(Kind::Adt, tag, fields.size());
  for (size_t i = 0; i < fields.size(); ++i) record->fields()[i] = retain(fields[i].get());
  return Value(record);
}

Kind Value::kind() const {
  if (object_ == nullptr) refuse("the value is empty");
  return object_->kind;
}

const DLTensor& Value::tensor() const { return as<Tensor>(*this, Kind::Tensor).dlpack; }
int32_t Value::tag() const { return as<Record>(*this, Kind::Adt).tag; }
size_t Value::function() const { return as<Record>(*this, Kind::Closure).tag; }
size_t Value::field_count() const { return record_of(*this).count; }

Value Value::field(size_t index) const {
  Record& record = record_of(*this);
  if (index >= record.count) {
    refuse("there is no field ", index, " in ", kind_name(kind()), " with ",
           counted(record.count, "field"));
  }
  return Value(retain(record.fields()[index]));
}

bool Value::is_exclusive() const {
  const auto& tensor = as<Tensor>(*this, Kind::Tensor);
  return tensor.is_unique() && tensor.storage->is_unique() &&
         tensor.storage->origin != Storage::Origin::Borrowed;
}

Value view_on(const Value& tensor, DLDevice device) {
  const auto& source = as<Tensor>(tensor, Kind::Tensor);
  DLTensor elements = source.dlpack;
  elements.device = device;
  return Value(new (operator new(Tensor::size_for(elements.ndim)))
                   Tensor(source.storage, elements, shape_of(elements), source.bytes));
}

OwnedTensor export_tensor(Value tensor, DLDevice device, GpuQueue* queue) {
  // An empty tensor may have extents that are too large for strides.
  if (const std::span shape = shape_of(tensor.tensor()); !shape.empty() && shape.front() == 0)
    formats::TensorType{tensor.tensor().dtype, {shape.begin(), shape.end()}}.verify("a result");
  // A small result must not keep a large block from the pool for as long as the user likes.
  constexpr uint64_t kMaxCapacityToSize = 4;
  const auto& source = as<Tensor>(tensor, Kind::Tensor);
  // Much that takes DLPack ignores an offset.
  const bool is_in_place =
      is_gpu(device) == is_gpu(source.dlpack.device) && source.dlpack.byte_offset == 0;
  if (is_in_place && tensor.is_exclusive() &&
      source.storage->capacity <= kMaxCapacityToSize * source.bytes) {
    return share_tensor(std::move(tensor));
  }
  return copy_to(device, source.dlpack, queue);
}

OwnedTensor export_front(Value tensor, size_t axis, int64_t length) {
  OwnedTensor front = share_tensor(std::move(tensor));
  front->dl_tensor.shape[axis] = length;
  return front;
}

const Value* exported_value(const DLManagedTensor& tensor) {
  return tensor.deleter == delete_export ? &static_cast<Export*>(tensor.manager_ctx)->value
                                         : nullptr;
}

}  // namespace ferrule::runtime::vm
