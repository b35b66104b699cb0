#include "python/bindings/arguments.hpp"

#include <fmt/core.h>

#include <utility>

#include "runtime/formats/message.hpp"

namespace ferrule::python {
namespace {

/// What an optional holds.
FerruleContainer content_of(FerruleContainer optional) {
  return optional == FERRULE_OPTIONAL_SEQUENCE ? FERRULE_SEQUENCE : FERRULE_TENSOR;
}

nb::object from_result(Tensor result, FerruleContainer container, const GpuCall& call) {
  if (container == FERRULE_TENSOR) return call.from_result(std::move(result));
  std::vector<Tensor> items = std::move(result).items();
  if (container != FERRULE_SEQUENCE) {
    return items.empty() ? nb::none()
                         : from_result(std::move(items[0]), content_of(container), call);
  }
  nb::list arrays;
  for (Tensor& item : items) arrays.append(call.from_result(std::move(item)));
  return arrays;
}

}  // namespace

Ports::Ports(std::vector<TensorInfo> infos) : infos_(std::move(infos)) {
  for (size_t i = 0; i < infos_.size(); ++i) positions_.emplace(infos_[i].name, i);
}

const TensorInfo* Ports::find(const std::string& name) const {
  const auto found = positions_.find(name);
  return found == positions_.end() ? nullptr : &infos_[found->second];
}

Ports Ports::where_state_is(bool is_state) const {
  std::vector<TensorInfo> chosen = infos_;
  std::erase_if(chosen, [&](const TensorInfo& info) { return info.state.has_value() != is_state; });
  return Ports(std::move(chosen));
}

Arguments::Arguments(nb::handle values, const Ports& ports, std::string_view owner,
                     std::string_view role, GpuCall& call)
    : role_(role), call_(call) {
  const std::vector<TensorInfo>& infos = ports.infos();
  arrays_.reserve(infos.size());
  if (is_list_or_tuple(values)) {
    const nb::tuple items(values);
    if (items.size() != infos.size()) {
      throw Error(
          fmt::format("{} takes {}, not {}", owner, counted(infos.size(), role), items.size()));
    }
    ordered_.reserve(infos.size());
    for (size_t i = 0; i < infos.size(); ++i) {
      ordered_.push_back(borrow(items[i], infos[i]));
    }
    return;
  }

  if (!is_mapping(values)) {
    wrong_type(values, fmt::format("the {}s", role), "a dict or a list of arrays");
  }
  for (const auto& [name, value] : to_named(values, role)) {
    // The runtime says what is wrong with a name that it does not know.
    const TensorInfo* info = ports.find(name);
    named_[name] = info != nullptr ? borrow(value, *info) : DLTensor{};
  }
}

DLTensor Arguments::borrow(nb::handle value, const TensorInfo& info) {
  if (info.assigned) return borrow_tensor(value, role_, info.name, true);
  return borrow(value, info.container, info.name);
}

DLTensor Arguments::borrow(nb::handle value, FerruleContainer container, const std::string& name) {
  if (container == FERRULE_TENSOR) return borrow_tensor(value, role_, name, false);
  if (container == FERRULE_SEQUENCE) return borrow_sequence(value, name);
  std::vector<DLTensor> content;
  if (!value.is_none()) content.push_back(borrow(value, content_of(container), name));
  return lists_.emplace_back(std::move(content)).view();
}

DLTensor Arguments::borrow_tensor(nb::handle value, std::string_view role, const std::string& name,
                                  bool is_written) {
  if (const std::optional<DLTensor> view = call_.borrow(value, role, name, is_written))
    return *view;
  return view_of(arrays_.emplace_back((is_written ? to_writable : to_array)(value, role, name)));
}

DLTensor Arguments::borrow_sequence(nb::handle value, const std::string& name) {
  if (!is_list_or_tuple(value)) {
    wrong_type(value, fmt::format("{} '{}'", role_, name), "a list of arrays");
  }
  std::vector<DLTensor> items;
  for (const nb::handle item : nb::tuple(value)) {
    const std::string role = fmt::format("item {} of {}", items.size(), role_);
    items.push_back(borrow_tensor(item, role, name, false));
  }
  return lists_.emplace_back(std::move(items)).view();
}

nb::list from_results(std::vector<Tensor> results, const Ports& ports, const GpuCall& call) {
  nb::list values;
  for (size_t i = 0; i < results.size(); ++i) {
    values.append(from_result(std::move(results[i]), ports.infos()[i].container, call));
  }
  return values;
}

}  // namespace ferrule::python
