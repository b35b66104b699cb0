#include "runtime/devices/driver_library.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "runtime/formats/message.hpp"

namespace ferrule::runtime::devices {
namespace {

std::atomic<bool> is_in_use = false;
bool has_forked = false;  // Changes only while the process has one thread.

[[maybe_unused]] const int kRegistered =
    pthread_atfork(nullptr, nullptr, [] { has_forked = is_in_use; });

}  // namespace

void* open_driver(const char* name) {
  void* library = dlopen(name, RTLD_NOW | RTLD_NODELETE);
  if (library != nullptr) note_driver_in_use();
  return library;
}

void note_driver_in_use() { is_in_use = true; }

bool is_forked() { return has_forked; }

void refuse_if_forked() {
  if (!has_forked) return;
  refuse("a GPU cannot be used after fork, since the parent process had used one; start this ",
         "process with exec, as Python's multiprocessing does with the method 'spawn'");
}

}  // namespace ferrule::runtime::devices
