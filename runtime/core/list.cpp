#include "runtime/core/list.hpp"

#include "ferrule/runtime.h"
#include "runtime/core/memory.hpp"
#include "runtime/core/transfer.hpp"

namespace ferrule::runtime {
namespace {

constexpr DLDataType kListType = FERRULE_LIST_DTYPE;

// A managed tensor starts with its DLTensor, so a handle stands for both.
void delete_list(DLManagedTensor* list) {
  for (const DLTensor* item : items_of(list->dl_tensor)) {
    if (item != nullptr)
      DeleteTensor()(reinterpret_cast<DLManagedTensor*>(const_cast<DLTensor*>(item)));
  }
  FreeMemory()(list);
}

}  // namespace

const DLTensor& empty_list() {
  static int64_t length = 0;
  static const DLTensor list{
      .device = {kDLCPU, 0}, .ndim = 1, .dtype = kListType, .shape = &length};
  return list;
}

OwnedTensor make_list(std::vector<OwnedTensor> items) {
  OwnedTensor list = allocate_tensor({kListType, {std::ssize(items)}});
  auto* handles = static_cast<DLTensor**>(list->dl_tensor.data);
  for (OwnedTensor& item : items) *handles++ = &item.release()->dl_tensor;
  list->deleter = delete_list;
  return list;
}

OwnedTensor copy_value(const DLTensor& value, bool to_host) {
  if (is_list(value)) {
    std::vector<OwnedTensor> items;
    for (const DLTensor* item : items_of(value)) items.push_back(copy_value(*item, to_host));
    return make_list(std::move(items));
  }
  return copy_to(to_host ? kHost : value.device, value, nullptr);
}

}  // namespace ferrule::runtime
