// Eight threads use one model at once, in every way that the runtime allows, and each result must
// be what one thread alone gets. It is also built with ThreadSanitizer.
//
// Usage: crowd MODEL... A free extent is taken to be 64.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include "ferrule/runtime.hpp"

namespace {

constexpr int kThreads = 8;
constexpr int kRounds = 100;

/// Inputs of float32 or int64, which differ from thread to thread.
class Sample {
 public:
  Sample(const ferrule::Model& model, int seed) : infos_(model.inputs()) {
    for (ferrule::TensorInfo& input : infos_) {
      std::ranges::replace(input.shape, FERRULE_FREE, 64);
      const int64_t count =
          std::reduce(input.shape.begin(), input.shape.end(), int64_t{1}, std::multiplies<>());
      all_.push_back(
          input.dtype.code == kDLFloat
              ? ferrule::tensor_view(floats_.emplace_back(count, seed).data(), input.shape)
              : ferrule::tensor_view(integers_.emplace_back(count, seed).data(), input.shape));
      if (!input.state) without_state_.push_back(all_.back());
    }
  }

  const std::vector<DLTensor>& all() const { return all_; }
  const std::vector<DLTensor>& without_state() const { return without_state_; }

 private:
  std::vector<ferrule::TensorInfo> infos_;
  std::vector<std::vector<float>> floats_;
  std::vector<std::vector<int64_t>> integers_;
  std::vector<DLTensor> all_;
  std::vector<DLTensor> without_state_;
};

bool same(const std::vector<ferrule::Tensor>& a, const std::vector<ferrule::Tensor>& b) {
  return std::ranges::equal(a, b, std::ranges::equal, &ferrule::Tensor::bytes,
                            &ferrule::Tensor::bytes);
}

bool is_refused(const ferrule::Model& model) try {
  model.run(std::vector<DLTensor>());
  return false;
} catch (const ferrule::Error& error) {
  return std::strstr(error.what(), "is missing") != nullptr;
}

int count_wrong_results(const char* path) {
  const ferrule::Model alone = ferrule::Model::load(path, {.threads = 1});
  const ferrule::Model shared = ferrule::Model::load(path, {.threads = 3});
  ferrule::Instance shared_instance = shared.instance();
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    Sample given(alone, thread + 1);
    auto result = alone.run(given.all());
    auto first_step = alone.instance().run(given.without_state());
    threads.emplace_back([&, sample = std::move(given), result = std::move(result),
                          first_step = std::move(first_step)] {
      for (int round = 0; round < kRounds; ++round) {
        bool right = same(shared.run(sample.all()), result) && is_refused(shared);
        if (round % 10 == 0) {
          right &= same(shared.instance().run(sample.without_state()), first_step);
          right &= same(ferrule::Model::load(path, {.threads = 2}).run(sample.all()), result);
          right &= !shared.profile(sample.all()).empty();
          shared_instance.run(sample.without_state());
          shared_instance.get_state();
        }
        wrong += right ? 0 : 1;
      }
    });
  }
  threads.clear();
  return wrong;
}

}  // namespace

int main(int count, char** paths) try {
  for (const char* path : std::span(paths, count).subspan(1))
    std::printf("%d wrong\n", count_wrong_results(path));
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
