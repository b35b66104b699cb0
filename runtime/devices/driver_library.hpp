// Opening a GPU's driver, and knowing when a fork has made it useless.
#pragma once

#include <memory>
#include <utility>

namespace ferrule::runtime::devices {

/// Null if it is not installed. It stays loaded.
void* open_driver(const char* name);

/// Says that a driver is in use that was loaded some other way.
void note_driver_in_use();

/// Whether a driver was in use in the process that this one was forked from. Its threads are gone
/// and its locks may be held, so calling it could hang.
bool is_forked();

void refuse_if_forked();

/// Something that a driver has made.
using Handle = std::shared_ptr<void>;

/// A forked process leaves the object to its parent.
template <class Object, class Release>
Handle own(Object* object, Release release) {
  return {object, [release = std::move(release)](Object* it) {
            if (!is_forked()) release(it);
          }};
}

}  // namespace ferrule::runtime::devices
