// The values of a run, between Python and the runtime: arrays, lists of arrays, and None.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ferrule/runtime.hpp"
#include "python/bindings/convert.hpp"
#include "python/bindings/gpu_call.hpp"

namespace ferrule::python {

/// The inputs that one kind of call takes, or the outputs that it gives.
class Ports {
 public:
  Ports() = default;
  explicit Ports(std::vector<TensorInfo> infos);

  const std::vector<TensorInfo>& infos() const { return infos_; }
  /// Null if there is none of that name.
  const TensorInfo* find(const std::string& name) const;

  /// Those that are state, or those that are not.
  Ports where_state_is(bool is_state) const;

 private:
  std::vector<TensorInfo> infos_;
  std::unordered_map<std::string, size_t> positions_;
};

/// Borrows a mapping by name, or a list or a tuple in order. Both making and ending it need the
/// GIL.
class Arguments {
 public:
  /// Messages call the values `role`, such as "input", and what takes them `owner`.
  Arguments(nb::handle values, const Ports& ports, std::string_view owner, std::string_view role,
            GpuCall& call);

  Inputs inputs() const { return named_.empty() ? Inputs(ordered_) : Inputs(named_); }

 private:
  DLTensor borrow(nb::handle value, const TensorInfo& info);
  DLTensor borrow(nb::handle value, FerruleContainer container, const std::string& name);
  DLTensor borrow_tensor(nb::handle value, std::string_view role, const std::string& name,
                         bool is_written);
  DLTensor borrow_sequence(nb::handle value, const std::string& name);

  std::string_view role_;
  GpuCall& call_;
  std::vector<BorrowedArray> arrays_;
  std::vector<TensorList> lists_;
  std::vector<DLTensor> ordered_;
  std::map<std::string, DLTensor> named_;
};

/// Python's values take over the results' memory. The call has been finished.
nb::list from_results(std::vector<Tensor> results, const Ports& ports, const GpuCall& call);

}  // namespace ferrule::python
