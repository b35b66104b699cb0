#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <future>
#include <numeric>
#include <random>
#include <thread>

#include "runtime/core/cpu_count.hpp"
#include "runtime/core/memory.hpp"
#include "runtime/core/tensor.hpp"
#include "runtime/core/thread_pool.hpp"
#include "runtime/formats/cpu.hpp"
#include "tests/runtime/helpers.hpp"

namespace ferrule::test {
namespace {

using namespace runtime;

template <class Body>
bool try_run(ThreadPool& pool, int count, Body body) {
  return pool.try_run(
      count, [](void* data, int task, int thread) { (*static_cast<Body*>(data))(task, thread); },
      &body);
}

/// Returns only if every thread of the pool takes a task.
bool all_threads_meet(ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  return try_run(pool, pool.threads(), [&](int, int) {
    for (++arrived; arrived < pool.threads();) std::this_thread::yield();
  });
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {2, 3, 8}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 600; ++loop) {
      std::optional<ThreadPool::Run> run;
      if (loop % 3 != 0) run.emplace(pool);
      std::vector<int> runs(1 + loop % 70);
      std::vector<int> by_thread(threads);
      ASSERT_TRUE(try_run(pool, runs.size(), [&](int task, int thread) {
        ++runs.at(task);
        ++by_thread.at(thread);
        if (loop % 50 == 0) std::this_thread::yield();
      }));
      ASSERT_EQ(std::ranges::count(runs, 1), runs.size());
      ASSERT_EQ(std::reduce(by_thread.begin(), by_thread.end()), runs.size());
    }
  }
}

TEST(ThreadPool, WakesItsWorkersEveryTime) {
  ThreadPool pool(3);
  for (int loop = 0; loop < 50; ++loop) EXPECT_TRUE(all_threads_meet(pool));
}

TEST(ThreadPool, TakesOverTheShareOfAThreadThatIsStuck) {
  ThreadPool pool(2);
  std::atomic<int> done = 0;
  EXPECT_TRUE(try_run(pool, 32, [&](int task, int) {
    while (task == 0 && done < 31) std::this_thread::yield();
    ++done;
  }));
  EXPECT_EQ(done, 32);
}

TEST(ThreadPool, DeclinesWhenBusyOrAlone) {
  ThreadPool alone(1);
  EXPECT_FALSE(try_run(alone, 4, [](int, int) {}));
  ThreadPool pool(2);
  EXPECT_TRUE(try_run(pool, 4, [&](int, int) { EXPECT_FALSE(try_run(pool, 4, [](int, int) {})); }));
}

TEST(ThreadPool, HasWorkersAfterAForkInTheMiddleOfALoop) {
  auto pool = std::make_unique<ThreadPool>(3);
  std::atomic<bool> started = false;
  std::atomic<bool> forked = false;
  const std::jthread other([&] {
    try_run(*pool, 3, [&](int, int) {
      for (started = true; !forked;) std::this_thread::yield();
    });
  });
  while (!started) std::this_thread::yield();
  EXPECT_TRUE(holds_after_fork([&] { return all_threads_meet(*pool); }));
  EXPECT_TRUE(holds_after_fork([&] { return (pool = nullptr) == nullptr; }));
  forked = true;
}

TEST(CpuCount, HonoursAffinity) {
  std::async(std::launch::async, [] {
    cpu_set_t mask{};
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof(mask), &mask), 0);
    EXPECT_EQ(available_cpus(), 1);
  }).get();
}

TEST(CpuCount, TakesTheTightestQuotaOfEitherVersionOfControlGroups) {
  const TemporaryFolder root;
  const auto put = [&](const std::string& path, std::string_view text) {
    create_directories((root / path).parent_path());
    write_file(root / path, text);
  };
  EXPECT_EQ(cgroup_cpu_limit(root.path()), std::nullopt);
  put("proc/self/cgroup", "0::/pod/app\n");
  put("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), std::nullopt);
  put("sys/fs/cgroup/cpu.max", "800000 100000\n");
  put("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 3);

  put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), std::nullopt);
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 1);

  put("proc/self/cgroup", "0::/pod/app\n");
  put("sys/fs/cgroup/pod/app/memory.max", "max\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), std::nullopt);
  put("sys/fs/cgroup/pod/memory.max", "8589934592\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), uint64_t{8} << 30);
  put("proc/self/cgroup", "3:memory:/\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), 4096);
}

#if defined(__x86_64__)
TEST(CpuFeatures, AgreeWithTheCompilers) {
#define EXPECT_AGREEMENT(name) EXPECT_EQ(formats::cpu_has(name), __builtin_cpu_supports(name) != 0)
  EXPECT_AGREEMENT("sse4.2");
  EXPECT_AGREEMENT("popcnt");
  EXPECT_AGREEMENT("avx2");
  EXPECT_AGREEMENT("fma");
  EXPECT_AGREEMENT("bmi2");
  EXPECT_AGREEMENT("avx512f");
  EXPECT_AGREEMENT("avx512vl");
  EXPECT_FALSE(formats::cpu_has("neon"));
}
#endif

TEST(LastingMemory, GoesBackToTheSystemWhenLarge) {
  constexpr size_t kHugePage = 2 << 20;
  const auto is_mapped = [](uintptr_t address) {
    unsigned char resident = 0;
    return mincore(std::bit_cast<void*>(address - address % getpagesize()), 1, &resident) == 0;
  };
  // Once malloc has freed a block, it serves smaller ones from its heap.
  allocate(8 * kHugePage).reset();
  for (const size_t bytes : {kHugePage / 16, kHugePage - 1, kHugePage, 3 * kHugePage + 100}) {
    LastingMemory memory = allocate_lasting(bytes);
    std::fill_n(memory.get(), bytes, std::byte{1});
    const auto start = reinterpret_cast<uintptr_t>(memory.get());
    EXPECT_EQ(start % (bytes < kHugePage ? kAlignment : kHugePage), 0);
    EXPECT_TRUE(is_mapped(start));
    memory.reset();
    EXPECT_FALSE(is_mapped(start)) << bytes;
    EXPECT_FALSE(is_mapped(start + bytes - 1)) << bytes;
  }
  EXPECT_THROW(allocate_lasting(SIZE_MAX), std::bad_alloc);
}

TEST(ScratchStack, GrowsToHoldItsBlocksSideBySide) {
  ScratchStack stack(0);
  for (int round = 0; round < 2; ++round) {
    auto* first = static_cast<char*>(stack.push(1));
    auto* second = static_cast<char*>(stack.push(100000));
    std::fill_n(second, 100000, 'x');
    EXPECT_EQ(reinterpret_cast<uintptr_t>(second) % kAlignment, 0);
    EXPECT_EQ(second == first + kAlignment, round == 1);
    EXPECT_TRUE(stack.release(first));
    EXPECT_FALSE(stack.release(first));
    EXPECT_TRUE(stack.release(second));
  }
  EXPECT_THROW(stack.push(SIZE_MAX), std::bad_alloc);
}

TEST(Gather, FollowsAnyStrides) {
  std::minstd_rand random(1);
  std::vector<int32_t> memory(512);
  std::iota(memory.begin(), memory.end(), 0);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int64_t> shape(random() % 4);
    std::vector<int64_t> strides(shape.size());
    std::vector<int32_t> expected{256};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = random() % 4;
      strides[axis] = static_cast<int64_t>(random() % 7) - 2;
      std::vector<int32_t> longer;
      for (const int32_t start : expected) {
        for (int64_t i = 0; i < shape[axis]; ++i) longer.push_back(start + i * strides[axis]);
      }
      expected = longer;
    }
    DLTensor tensor = tensor_view(memory.data(), shape);
    tensor.strides = strides.data();
    tensor.byte_offset = 256 * sizeof(int32_t);
    std::vector<int32_t> gathered(expected.size());
    gather(tensor, reinterpret_cast<std::byte*>(gathered.data()));
    ASSERT_EQ(gathered, expected);
    ASSERT_EQ(is_compact(tensor),
              std::ranges::equal(expected, std::span(memory).subspan(256, expected.size())));
    if (expected.empty()) continue;
    EXPECT_EQ(footprint(tensor).begin,
              reinterpret_cast<uintptr_t>(&memory[std::ranges::min(expected)]));
    EXPECT_EQ(footprint(tensor).end,
              reinterpret_cast<uintptr_t>(&memory[std::ranges::max(expected) + 1]));
  }
}

}  // namespace
}  // namespace ferrule::test
