// What the tests of the runtime and of the emit layer share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "ferrule/runtime.hpp"
#include "runtime/formats/files.hpp"
#include "tests/harness/errors.hpp"

namespace ferrule::test {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "ferrule tést XXXXXX";
    path_ = mkdtemp(pattern.data());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

inline std::string contents(const std::filesystem::path& path) {
  return std::string(MappedFile(path).text());
}

/// A float32 tensor that converts to a view of itself.
struct Floats {
  std::vector<int64_t> shape;
  std::vector<float> values;

  operator DLTensor() const { return tensor_view(values.data(), shape); }
};

inline std::vector<float> floats(const Tensor& tensor) {
  const std::span<float> elements = tensor.elements<float>();
  return {elements.begin(), elements.end()};
}

/// Whether `body` returns true in a child process, and in time.
inline bool holds_after_fork(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    _exit([&]() noexcept { return body() ? 0 : 1; }());
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace ferrule::test
