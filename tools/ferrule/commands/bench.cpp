// `ferrule bench`.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <numeric>

#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/firmware/report.hpp"
#include "tools/ferrule/json.hpp"
#include "tools/ferrule/session.hpp"
#include "tools/ferrule/text.hpp"
#include "tools/ferrule/timing.hpp"

namespace ferrule::cli {
namespace {

std::function<void()> one_run_of(const Session& session) {
  if (const Firmware* firmware = session.firmware()) return firmware->load(session.views());
  const Inputs inputs = session.inputs();
  if (const Model* model = session.model()) return [=] { model->run(inputs); };

  // A kernel writes into the same outputs each time, as it does for a framework.
  const Kernel* kernel = session.kernel();
  const auto results = std::make_shared<std::vector<Tensor>>(kernel->run(inputs));
  std::vector<DLTensor> outputs;
  for (const Tensor& result : *results) outputs.push_back(result.dlpack());
  return [kernel, inputs, results, outputs] { kernel->run_into(inputs, outputs); };
}

}  // namespace

void bench_command(const TimingArguments& arguments) {
  const Session session(arguments.model, Session::Missing::Invent);
  if (const Firmware* firmware = session.firmware(); firmware && firmware->board())
    return print_firmware_cost(arguments, *firmware, firmware->measure(session.views()));
  const int threads = session.visit([](const auto& either) { return either.threads(); });
  const std::function<void()> run = one_run_of(session);

  std::vector<double> samples;
  repeat(run, arguments.runs, [&] {
    const auto start = Clock::now();
    run();
    samples.push_back(Seconds(Clock::now() - start).count());
  });
  std::ranges::sort(samples);

  constexpr std::array<std::pair<const char*, size_t>, 5> kPercentiles{
      {{"min", 0}, {"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}}};
  Json seconds;
  for (const auto& [name, percent] : kPercentiles) seconds[name] = percentile(samples, percent);
  seconds["mean"] =
      std::reduce(samples.begin(), samples.end()) / static_cast<double>(samples.size());

  if (arguments.json) {
    return fmt::print(
        "{}", to_text({{"runs", samples.size()}, {"threads", threads}, {"seconds", seconds}}));
  }
  std::vector<Row> rows;
  for (const auto& item : seconds.items())
    rows.push_back({item.key(), format_seconds(item.value())});
  print_heading(arguments, threads, samples.size());
  print_table("<>", rows);
}

}  // namespace ferrule::cli
