// Ferrule's runtime for C++: <ferrule/runtime.h> with ownership and exceptions.
//
// Bad input throws ferrule::Error. Any number of threads may use one Model at once.
#pragma once

#if __cplusplus < 202002L
#error "Ferrule's C++ headers need C++20, as with -std=c++20. <ferrule/runtime.h> needs only C99."
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ferrule/error.hpp"
#include "ferrule/runtime.h"

namespace ferrule {

namespace detail {

inline void check(FerruleStatus status) {
  if (status == FERRULE_OK) return;
  if (status == FERRULE_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status == FERRULE_INTERNAL_ERROR) throw InternalError(ferrule_last_error());
  throw Error(ferrule_last_error());
}

template <auto Free>
struct Deleter {
  void operator()(auto* pointer) const { Free(pointer); }
};

inline std::string take_string(char* string) {
  return std::unique_ptr<char, Deleter<ferrule_string_free>>(string).get();
}

}  // namespace detail

/// The DLPack type of a C++ arithmetic type.
template <class T>
  requires std::is_arithmetic_v<T>
constexpr DLDataType dlpack_type() {
  constexpr int kCode = std::is_same_v<std::remove_cv_t<T>, bool> ? FERRULE_DTYPE_BOOL
                        : std::is_floating_point_v<T>             ? int{kDLFloat}
                        : std::is_signed_v<T>                     ? int{kDLInt}
                                                                  : int{kDLUInt};
  return {kCode, sizeof(T) * 8, 1};
}

/// Describes compact, row-major host memory. Both `data` and `shape` must outlive the result.
template <class T>
DLTensor tensor_view(T* data, std::span<const int64_t> shape) {
  DLTensor tensor{};
  tensor.data = const_cast<std::remove_const_t<T>*>(data);
  tensor.device = {kDLCPU, 0};
  tensor.ndim = static_cast<int>(shape.size());
  tensor.dtype = dlpack_type<T>();
  tensor.shape = const_cast<int64_t*>(shape.data());
  return tensor;
}

/// A sequence or an optional, as an argument. Its view must not outlive it.
class TensorList {
 public:
  /// An optional has one item or none, and an optional sequence's item is another list's view.
  explicit TensorList(std::vector<DLTensor> items = {})
      : items_(std::move(items)), shape_{static_cast<int64_t>(items_.size())} {
    for (const DLTensor& item : items_) handles_.push_back(&item);
  }
  TensorList(TensorList&&) = default;
  TensorList& operator=(TensorList&&) = default;
  ~TensorList() = default;

  /// Stays valid when the list is moved.
  DLTensor view() const {
    return {const_cast<const DLTensor**>(handles_.data()), {kDLCPU, 0}, 1, FERRULE_LIST_DTYPE,
            const_cast<int64_t*>(shape_.data()),           nullptr,     0};
  }

 private:
  std::vector<DLTensor> items_;
  std::vector<int64_t> shape_;
  std::vector<const DLTensor*> handles_;
};

/// A result: a compact tensor, or a list, that owns its memory and may outlive its model.
class Tensor {
 public:
  explicit Tensor(DLManagedTensor* tensor) : tensor_(tensor) {}

  const DLTensor& dlpack() const { return tensor_->dl_tensor; }
  DLDevice device() const { return dlpack().device; }
  DLDataType dtype() const { return dlpack().dtype; }
  std::span<const int64_t> shape() const {
    return {dlpack().shape, static_cast<size_t>(dlpack().ndim)};
  }

  /// The number of elements.
  size_t size() const {
    size_t count = 1;
    for (const int64_t extent : shape()) count *= static_cast<size_t>(extent);
    return count;
  }

  /// Throws if it is on a GPU.
  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(host_data()), size() * ((dtype().bits + 7) / 8)};
  }

  /// Throws unless it is on the host and T is the element type.
  template <class T>
  std::span<T> elements() const {
    constexpr DLDataType kWanted = dlpack_type<T>();
    if (dtype().code != kWanted.code || dtype().bits != kWanted.bits) {
      throw Error(std::string("the tensor holds ") + ferrule_dtype_name(dtype()) + ", not " +
                  ferrule_dtype_name(kWanted));
    }
    return {static_cast<T*>(host_data()), size()};
  }

  /// Whether it is a sequence or an optional.
  bool is_list() const { return dtype().code == kDLOpaqueHandle; }

  /// Takes a list apart.
  std::vector<Tensor> items() && {
    if (!is_list()) throw Error("the result is a tensor, not a sequence or an optional");
    std::vector<Tensor> result;
    result.reserve(size());
    for (DLTensor*& item : std::span(static_cast<DLTensor**>(dlpack().data), size())) {
      result.emplace_back(reinterpret_cast<DLManagedTensor*>(std::exchange(item, nullptr)));
    }
    tensor_.reset();
    return result;
  }

  /// Gives up ownership: the receiver calls the tensor's deleter.
  DLManagedTensor* release() { return tensor_.release(); }

 private:
  void* host_data() const {
    if (device().device_type == kDLCUDA || device().device_type == kDLOpenCL)
      throw Error("the tensor is on a GPU; copy it with ferrule::to_host()");
    return dlpack().data;
  }

  std::unique_ptr<DLManagedTensor, detail::Deleter<ferrule_tensor_free>> tensor_;
};

/// An input or an output of a model.
struct TensorInfo {
  std::string name;
  DLDataType dtype{};
  bool has_rank = true;                ///< Otherwise even the number of axes is free.
  std::vector<int64_t> shape;          ///< An extent may be FERRULE_FREE.
  std::vector<std::string> dim_names;  ///< For each axis, the name of its free size, or "".
  FerruleContainer container = FERRULE_TENSOR;  ///< The above is of each tensor in it.
  /// For an input that instances keep, the name of the output that replaces it. For such an output,
  /// the input's.
  std::optional<std::string> state;
  bool assigned = false;  ///< Whether it is an input that a Kernel updates in place.
};

struct LoadOptions {
  /// The threads of one run, with the caller's. Zero takes all that the process may use.
  int threads = 0;
  // The virtual machine's limits and its way to be stopped, as FerruleLoadOptions describes them.
  // Zero takes the default.
  uint64_t max_call_depth = 0;
  uint64_t max_memory_bytes = 0;
  uint64_t max_steps = 0;
  int (*should_stop)(void* user) = nullptr;
  void* user = nullptr;
  /// Which GPU a model that was compiled for one runs on. Zeros take the default.
  DLDevice device{};
};

namespace detail {

inline FerruleLoadOptions to_c(const LoadOptions& options) {
  return {sizeof(FerruleLoadOptions),
          options.threads,
          options.max_call_depth,
          options.max_memory_bytes,
          options.max_steps,
          options.should_stop,
          options.user,
          options.device};
}

/// Takes over the `count` tensors that a function of the C API stores.
template <class Fill>
std::vector<Tensor> take_tensors(size_t count, const Fill& fill) {
  std::vector<DLManagedTensor*> stored(count);
  std::vector<Tensor> tensors;
  tensors.reserve(count);
  check(fill(stored.data()));
  for (DLManagedTensor* tensor : stored) tensors.emplace_back(tensor);
  return tensors;
}

template <class Owner>
std::vector<TensorInfo> list(const Owner* owner,
                             const FerruleTensorInfo* (*info_at)(const Owner*, size_t)) {
  std::vector<TensorInfo> result;
  while (const FerruleTensorInfo* info = info_at(owner, result.size())) {
    const bool has_rank = info->ndim != FERRULE_FREE;
    const int rank = has_rank ? info->ndim : 0;
    result.push_back({info->name,
                      info->dtype,
                      has_rank,
                      {info->shape, info->shape + rank},
                      {info->dim_names, info->dim_names + rank},
                      info->container,
                      info->state ? std::optional<std::string>(info->state) : std::nullopt,
                      info->assigned != 0});
  }
  return result;
}

}  // namespace detail

using ProfileEvent = FerruleProfileEvent;

/// The arguments of one run, in the signature's order or by name. It borrows what it is made from.
class Inputs {
 public:
  Inputs(std::span<const DLTensor> tensors) : tensors_(tensors.begin(), tensors.end()) {}
  Inputs(const std::vector<DLTensor>& tensors) : tensors_(tensors) {}
  Inputs(std::initializer_list<DLTensor> tensors) : tensors_(tensors) {}
  Inputs(const std::map<std::string, DLTensor>& named) {
    for (const auto& [name, tensor] : named) {
      names_.push_back(name.c_str());
      tensors_.push_back(tensor);
    }
  }

  /// Null if they are in order.
  const char* const* names() const { return names_.empty() ? nullptr : names_.data(); }
  std::span<const DLTensor> tensors() const { return tensors_; }

 private:
  std::vector<const char*> names_;
  std::vector<DLTensor> tensors_;
};

/// A model with state, which it keeps from one run to the next. It may outlive its Model. Threads
/// that share one take turns, and a call that throws leaves the state as it was.
class Instance {
 public:
  /// Takes the inputs and returns the outputs that are not state.
  std::vector<Tensor> run(const Inputs& inputs) {
    return detail::take_tensors(output_count_, [&](DLManagedTensor** outputs) {
      return ferrule_instance_run(get(), inputs.names(), inputs.tensors().data(),
                                  inputs.tensors().size(), outputs, output_count_);
    });
  }

  /// A copy of each input that it keeps, in the signature's order.
  std::vector<Tensor> get_state() const {
    return detail::take_tensors(state_count_, [&](DLManagedTensor** values) {
      return ferrule_instance_get_state(get(), values, state_count_);
    });
  }

  /// Copies values in: all in order, or any by name.
  void set_state(const Inputs& values) {
    detail::check(ferrule_instance_set_state(get(), values.names(), values.tensors().data(),
                                             values.tensors().size()));
  }

  void reset() { detail::check(ferrule_instance_reset(get())); }

  FerruleInstance* get() const { return instance_.get(); }

 private:
  friend class Model;
  Instance(FerruleInstance* instance, size_t state_count, size_t output_count)
      : instance_(instance), state_count_(state_count), output_count_(output_count) {}

  std::unique_ptr<FerruleInstance, detail::Deleter<ferrule_instance_free>> instance_;
  size_t state_count_;
  size_t output_count_;
};

class Model {
 public:
  /// Loads an artifact, a one-file library that TVM exported, or a folder that has kernels.so with
  /// graph.json and params.bin, or with code.ro.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {}) {
    const FerruleLoadOptions c_options = detail::to_c(options);
    FerruleModel* model = nullptr;
    detail::check(ferrule_model_load(path.c_str(), &c_options, &model));
    return Model(model);
  }

  /// Loads an artifact from memory, which is copied.
  static Model load_bytes(std::span<const std::byte> bytes, const LoadOptions& options = {}) {
    const FerruleLoadOptions c_options = detail::to_c(options);
    FerruleModel* model = nullptr;
    detail::check(ferrule_model_load_bytes(bytes.data(), bytes.size(), &c_options, &model));
    return Model(model);
  }

  std::vector<TensorInfo> inputs() const { return detail::list(get(), ferrule_model_input); }
  std::vector<TensorInfo> outputs() const { return detail::list(get(), ferrule_model_output); }
  int threads() const { return ferrule_model_threads(get()); }
  /// Its GPU, or else the CPU.
  DLDevice device() const { return ferrule_model_device(get()); }

  std::vector<Tensor> run(const Inputs& inputs) const {
    const size_t count = ferrule_model_output_count(get());
    return detail::take_tensors(count, [&](DLManagedTensor** outputs) {
      return ferrule_model_run(get(), inputs.names(), inputs.tensors().data(),
                               inputs.tensors().size(), outputs, count);
    });
  }

  /// Writes into the caller's tensors, which must be compact and overlap nothing else.
  void run_into(const Inputs& inputs, std::span<const DLTensor> outputs) const {
    detail::check(ferrule_model_run_into(get(), inputs.names(), inputs.tensors().data(),
                                         inputs.tensors().size(), outputs.data(), outputs.size()));
  }

  /// A new instance, with state of its own.
  Instance instance() const {
    const auto is_state = [](const TensorInfo& info) { return info.state.has_value(); };
    const size_t state_count = std::ranges::count_if(inputs(), is_state);
    const size_t output_count =
        ferrule_model_output_count(get()) - std::ranges::count_if(outputs(), is_state);
    FerruleInstance* instance = nullptr;
    detail::check(ferrule_instance_create(get(), &instance));
    return {instance, state_count, output_count};
  }

  /// Runs once, timing each kernel call. The events' strings are valid as long as the model.
  std::vector<ProfileEvent> profile(const Inputs& inputs) const {
    std::vector<ProfileEvent> events;
    const auto record = [](void* user, const ProfileEvent* event) {
      static_cast<std::vector<ProfileEvent>*>(user)->push_back(*event);
    };
    detail::check(ferrule_model_profile(get(), inputs.names(), inputs.tensors().data(),
                                        inputs.tensors().size(), record, &events));
    return events;
  }

  /// The artifact as it was loaded, valid as long as the model. Throws for a folder.
  std::span<const std::byte> bytes() const {
    const void* data = nullptr;
    size_t size = 0;
    detail::check(ferrule_model_bytes(get(), &data, &size));
    return {static_cast<const std::byte*>(data), size};
  }

  /// The header, the metadata, and the graph or the bytecode, as JSON (docs/formats.md).
  std::string describe() const {
    char* json = nullptr;
    detail::check(ferrule_model_describe(get(), &json));
    return detail::take_string(json);
  }

  const FerruleModel* get() const { return model_.get(); }

 private:
  explicit Model(FerruleModel* model) : model_(model) {}

  std::unique_ptr<FerruleModel, detail::Deleter<ferrule_model_free>> model_;
};

/// Describes an artifact or a folder as Model::describe does, without loading it.
inline std::string describe(const std::filesystem::path& path) {
  char* json = nullptr;
  detail::check(ferrule_describe(path.c_str(), &json));
  return detail::take_string(json);
}

inline std::string_view runtime_version() { return ferrule_version(); }

}  // namespace ferrule
