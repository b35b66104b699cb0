// `ferrule profile`.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "runtime/formats/disassembly.hpp"
#include "runtime/formats/files.hpp"
#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/file_kind.hpp"
#include "tools/ferrule/firmware/report.hpp"
#include "tools/ferrule/json.hpp"
#include "tools/ferrule/peak.hpp"
#include "tools/ferrule/session.hpp"
#include "tools/ferrule/text.hpp"
#include "tools/ferrule/timing.hpp"

namespace ferrule::cli {
namespace {

constexpr size_t kNameWidth = 72;

/// A place in the model that calls a kernel. Its figures are sums over one run.
struct Call {
  std::string kernel;
  std::vector<std::string> sources;
  uint64_t count = 0;  ///< More than 1 in a loop.
  double seconds = 0;  ///< The median.
  uint64_t flops = 0;
  uint64_t bytes = 0;  ///< Of its inputs, weights and outputs, each counted once.
  std::string device = "cpu";

  std::string label() const { return fmt::format("{}", fmt::join(sources, ", ")); }

  /// The peak is the CPU's, and says nothing of a GPU.
  std::optional<Standing> standing(const Peak& peak) const {
    return device == "cpu" ? peak.standing(flops, bytes, seconds) : std::nullopt;
  }

  /// Billions each second, or null where the amount is zero or not known.
  Json rate(uint64_t amount) const {
    return amount > 0 && seconds > 0 ? Json(static_cast<double>(amount) / seconds / 1e9) : Json();
  }
};

/// The calls of a model, in the order in which they first ran, with their times over many runs.
class Calls {
 public:
  void add_run(const std::vector<ProfileEvent>& events) {
    for (Call& call : calls_) call.count = call.flops = call.bytes = 0;
    for (std::vector<double>& samples : samples_) samples.push_back(0);
    ++runs_;
    for (const ProfileEvent& event : events) {
      const auto [place, is_new] = positions_.try_emplace(event.node, calls_.size());
      if (is_new) {
        calls_.push_back({.kernel = event.kernel, .sources = {event.name}});
        samples_.emplace_back(runs_);
      }
      Call& call = calls_[place->second];
      ++call.count;
      call.flops += event.flops;
      call.bytes += event.bytes;
      samples_[place->second].back() += static_cast<double>(event.duration_ns) / 1e9;
    }
  }

  /// A library that Ferrule did not build has no metadata, so its calls keep the graph's names.
  void finish(const Model& model) {
    for (size_t i = 0; i < calls_.size(); ++i) {
      std::ranges::sort(samples_[i]);
      calls_[i].seconds = percentile(samples_[i], 50);
    }
    const Json metadata = Json::parse(model.describe()).at("metadata");
    if (metadata.is_null()) return;
    // A copy between devices is the one step that the metadata does not list.
    if (metadata.contains("device_type")) {
      for (Call& call : calls_) call.device = "copy";
    }
    for (const Json& described : metadata.at("calls")) {
      const auto found = positions_.find(described.at("node"));
      if (found == positions_.end()) continue;
      Call& call = calls_[found->second];
      const Json& kernel = metadata.at("kernels").at(described.at("kernel").get<size_t>());
      call.device = formats::device_type_name(kernel.value("device_type", int32_t{kDLCPU}));
      if (!described.at("sources").empty()) described.at("sources").get_to(call.sources);
    }
  }

  size_t runs() const { return runs_; }
  const std::vector<Call>& all() const { return calls_; }
  const Call& of(const ProfileEvent& event) const { return calls_[positions_.at(event.node)]; }

 private:
  size_t runs_ = 0;
  std::vector<Call> calls_;
  std::vector<std::vector<double>> samples_;  ///< For each call, its time in each run.
  std::map<int64_t, size_t> positions_;       ///< By node.
};

/// One run in the Trace Event Format, whose times are in microseconds.
Json trace_of(const Calls& calls, const std::vector<ProfileEvent>& events) {
  Json slices = Json::array();
  for (const ProfileEvent& event : events) {
    slices.push_back(
        {{"name", calls.of(event).label()},
         {"cat", "kernel"},
         {"ph", "X"},
         {"pid", 1},
         {"tid", 1},
         {"ts", static_cast<double>(event.start_ns) / 1e3},
         {"dur", static_cast<double>(event.duration_ns) / 1e3},
         {"args", {{"kernel", event.kernel}, {"flops", event.flops}, {"bytes", event.bytes}}}});
  }
  return {{"displayTimeUnit", "ns"}, {"traceEvents", slices}};
}

Json to_json(const Call& call, const Peak& peak) {
  const auto standing = call.standing(peak);
  return {{"kernel", call.kernel},
          {"device", call.device},
          {"sources", call.sources},
          {"count", call.count},
          {"seconds", call.seconds},
          {"flops", call.flops},
          {"bytes", call.bytes},
          {"gflops_per_second", call.rate(call.flops)},
          {"gigabytes_per_second", call.rate(call.bytes)},
          {"share_of_peak", standing ? Json(standing->share) : Json()},
          {"bound", standing ? Json(standing->bound) : Json()}};
}

void print_profile(const std::vector<Call>& calls, const Peak& peak) {
  Call total{.sources = {"total"}};
  for (const Call& call : calls) {
    total.count += call.count;
    total.seconds += call.seconds;
    total.flops += call.flops;
    total.bytes += call.bytes;
    if (call.device != "cpu") total.device = "";
  }
  const auto row = [&](std::string number, const Call& call) -> Row {
    const auto rate = [&](uint64_t amount) {
      const Json value = call.rate(amount);
      return value.is_null() ? "-" : fmt::format("{:.1f}", value.get<double>());
    };
    const double share = total.seconds > 0 ? 100 * call.seconds / total.seconds : 0;
    const auto standing = call.standing(peak);
    return {std::move(number),
            std::to_string(call.count),
            format_seconds(call.seconds),
            fmt::format("{:.1f}%", share),
            rate(call.flops),
            rate(call.bytes),
            standing ? fmt::format("{:.0f}%", 100 * standing->share) : "-",
            std::string(standing ? standing->bound : "-"),
            call.device,
            list_within(call.sources, kNameWidth)};
  };
  std::vector<Row> rows{
      {"#", "calls", "time", "share", "GFLOP/s", "GB/s", "of peak", "bound", "device", "nodes"}};
  for (size_t i = 0; i < calls.size(); ++i) rows.push_back(row(std::to_string(i), calls[i]));
  rows.push_back(row("", total));
  const bool has_gpu = total.device.empty();
  if (!has_gpu) {
    for (Row& each : rows) each.erase(each.end() - 2);
  }
  print_table(">>>>>>><<<", rows);
  fmt::print("{} peak: {:.1f} GFLOP/s, and {:.1f} GB/s from memory\n",
             has_gpu ? "The CPU's" : "This machine's", peak.flops_per_second / 1e9,
             peak.bytes_per_second / 1e9);
}

}  // namespace

void profile_command(const TimingArguments& arguments) {
  refuse_to_overwrite(arguments.model.path, arguments.trace);
  if (!arguments.trace.empty() && is_firmware(arguments.model))
    throw Error("--trace does not apply to firmware");
  const Session session(arguments.model, Session::Missing::Invent);
  if (const Firmware* firmware = session.firmware()) {
    if (!firmware->board())
      throw Error("profile takes firmware for a Cortex-M; `ferrule bench` times that for c");
    return print_firmware_profile(arguments, *firmware, firmware->profile(session.views()));
  }
  if (session.kernel()) {
    throw Error(
        fmt::format("{} is a single kernel; `ferrule bench` times it", arguments.model.path));
  }
  const Model& model = *session.model();
  const Inputs inputs = session.inputs();

  Calls calls;
  std::vector<ProfileEvent> events;
  const auto warm_up = [&] { model.run(inputs); };
  repeat(warm_up, arguments.runs, [&] {
    events = model.profile(inputs);
    calls.add_run(events);
  });
  calls.finish(model);
  const Peak peak = measure_peak(model.threads());

  if (!arguments.trace.empty()) write_file(arguments.trace, to_text(trace_of(calls, events)));
  if (arguments.json) {
    Json report{{"runs", calls.runs()},
                {"threads", model.threads()},
                {"peak",
                 {{"gflops_per_second", peak.flops_per_second / 1e9},
                  {"gigabytes_per_second", peak.bytes_per_second / 1e9}}},
                {"calls", Json::array()}};
    for (const Call& call : calls.all()) report["calls"].push_back(to_json(call, peak));
    return fmt::print("{}", to_text(report));
  }
  print_heading(arguments, model.threads(), calls.runs());
  print_profile(calls.all(), peak);
}

}  // namespace ferrule::cli
