// What a region of a graph knows: its own entries, and those of the regions around it.
#pragma once

#include <functional>
#include <map>
#include <utility>
#include <variant>

#include "support/error.hpp"

namespace ferrule {

template <class Key, class Value, class Less = std::less<>>
class ScopedMap {
 public:
  /// For a region inside this one, which must outlive it. Nothing is copied.
  ScopedMap nested() const {
    ScopedMap inner;
    inner.outer_ = this;
    return inner;
  }

  const Value* find(const Key& key) const {
    if (const auto found = own_.find(key); found != own_.end()) return &found->second;
    return outer_ != nullptr ? outer_->find(key) : nullptr;
  }

  bool contains(const Key& key) const { return find(key) != nullptr; }

  const Value& at(const Key& key) const {
    const Value* value = find(key);
    FERRULE_ASSERT(value != nullptr);
    return *value;
  }

  /// Hides any entry of an outer region.
  const Value& set(const Key& key, Value value) { return own_[key] = std::move(value); }

  /// Returns false, and changes nothing, if the key is known.
  bool insert(const Key& key, Value value = {}) {
    return !contains(key) && own_.emplace(key, std::move(value)).second;
  }

 private:
  std::map<Key, Value, Less> own_;
  const ScopedMap* outer_ = nullptr;
};

template <class Key, class Less = std::less<>>
using ScopedSet = ScopedMap<Key, std::monostate, Less>;

}  // namespace ferrule
