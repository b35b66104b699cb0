#include "tools/ferrule/svg.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <string_view>

#include "tools/ferrule/text.hpp"

namespace ferrule::cli {
namespace {

constexpr size_t kTop = 84;
constexpr size_t kRowHeight = 48;
constexpr size_t kBoxLeft = 110;  // Edges that skip steps curve through the space before it.
constexpr size_t kBoxWidth = 520;
constexpr size_t kBoxHeight = 36;
constexpr size_t kPlanLeft = kBoxLeft + kBoxWidth + 40;
constexpr size_t kPlanWidth = 400;
constexpr size_t kPlanGap = 70;
constexpr size_t kMargin = 30;
constexpr size_t kCharacters = 68;  // That fit across a box.

constexpr std::array<std::string_view, 6> kColours{"#8ab6e6", "#f3b679", "#94cf9b",
                                                   "#c5a9e0", "#eda0a0", "#86cfcf"};

constexpr std::string_view kPreamble = R"svg(<style>
text { font: 12px 'DejaVu Sans Mono', Menlo, Consolas, monospace; fill: #1f2933 }
.title { font-size: 16px; font-weight: bold }
.note { font-size: 10px; fill: #616e7c }
.step { stroke: #9aa5b1 }
.edge { fill: none; stroke: #616e7c; marker-end: url(#arrow) }
.rule { stroke: #d9dee3 }
.block { stroke: #fff }
.band { fill: #f0f4f8; stroke: #616e7c; stroke-dasharray: 4 3 }
.ring { fill: url(#rows) }
.overlap { fill: url(#hatching); stroke: #3e4c59; stroke-width: 0.5 }
</style>
<pattern id="rows" width="8" height="6" patternUnits="userSpaceOnUse">
<path d="M0 3h8" stroke="#fff" stroke-width="2" opacity="0.7"/></pattern>
<pattern id="hatching" width="7" height="7" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">
<path d="M3 0v7" stroke="#3e4c59" opacity="0.45"/></pattern>
<marker id="arrow" refX="6" refY="3" markerWidth="6" markerHeight="6" orient="auto">
<path d="M0 0L6 3L0 6z" fill="#616e7c"/></marker>
<rect width="100%" height="100%" fill="#fff"/>
)svg";

using Use = Diagram::Block::Use;

/// How a block is drawn, by its use.
struct Look {
  std::string_view legend;
  std::string_view fill;     ///< Empty for its writer's colour.
  std::string_view pattern;  ///< The class of a rectangle that lies over it, if any.
};
constexpr std::array<Look, 4> kLooks{{{"tensor", "", ""},
                                      {"ring of rows", "", "ring"},
                                      {"scratch", "#b8c0c8", ""},
                                      {"result over input", "none", "overlap"}}};

const Look& look_of(Use use) { return kLooks.at(static_cast<size_t>(use)); }

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    switch (letter) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      default: result += letter;
    }
  }
  return result;
}

size_t top_of(size_t step) { return kTop + step * kRowHeight; }

size_t left_of(size_t arena) { return kPlanLeft + arena * (kPlanWidth + kPlanGap); }

/// A step and the blocks that it writes share a colour.
std::string_view colour_of(size_t step) { return kColours[step % kColours.size()]; }

bool is_port(const Diagram::Step& step) {
  return step.role == Diagram::Role::Input || step.role == Diagram::Role::Output;
}

std::string_view fill_of(const Diagram::Step& step) {
  if (is_port(step)) return "#e4e7eb";
  if (step.role == Diagram::Role::Copy) return "#fff3c4";
  return step.device.empty() || step.device == "cpu" ? "#fff" : "#e3f9e5";
}

struct Box {
  double x;
  size_t y;
  double width;
  size_t height;
};

class Painter {
 public:
  explicit Painter(const Diagram& diagram) : diagram_(diagram) {}

  std::string paint() {
    add(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">)",
        left_of(diagram_.arenas.size()) - kPlanGap + kMargin,
        top_of(diagram_.steps.size()) + kMargin);
    svg_ += kPreamble;
    add(R"(<text class="title" x="{}" y="30">{}</text>)", kBoxLeft,
        escaped(abbreviated(diagram_.title, 90)));
    add(R"(<text x="{}" y="58">Fused graph</text>)", kBoxLeft);
    for (const Diagram::Band& each : diagram_.bands) band(each);
    for (size_t index = 0; index < diagram_.steps.size(); ++index) {
      step(index);
      for (const size_t producer : diagram_.steps[index].producers) edge(producer, index);
    }
    for (size_t i = 0; i < diagram_.arenas.size(); ++i) plan(diagram_.arenas[i], left_of(i));
    add("</svg>");
    return std::move(svg_);
  }

 private:
  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(svg_), format, std::forward<Args>(args)...);
    svg_ += '\n';
  }

  void step(size_t index) {
    const Diagram::Step& step = diagram_.steps[index];
    const std::string names = fmt::format("{}", fmt::join(step.names, ", "));
    const size_t top = top_of(index);
    add("<g><title>{}</title>", escaped(printable(names)));
    add(R"(<rect class="step" x="{}" y="{}" width="{}" height="{}" rx="{}" fill="{}"/>)", kBoxLeft,
        top, kBoxWidth, kBoxHeight, is_port(step) ? 14 : 3, fill_of(step));
    if (step.role == Diagram::Role::Kernel || step.role == Diagram::Role::Copy) {
      add(R"(<rect x="{}" y="{}" width="8" height="{}" fill="{}"/>)", kBoxLeft + kBoxWidth - 9,
          top + 1, kBoxHeight - 2, colour_of(index));
    }
    if (!step.device.empty()) {
      add(R"(<text class="note" x="{}" y="{}" text-anchor="end">{}</text>)",
          kBoxLeft + kBoxWidth - 14, top + 29, step.device);
    }
    add(R"(<text x="{}" y="{}">{}</text>)", kBoxLeft + 12, top + 16,
        escaped(list_within(step.names, kCharacters)));
    add(R"(<text class="note" x="{}" y="{}">{}</text></g>)", kBoxLeft + 12, top + 29,
        escaped(abbreviated(step.detail, kCharacters)));
  }

  void band(const Diagram::Band& band) {
    constexpr size_t kPadding = 4;
    const size_t top = top_of(band.first) - kPadding;
    const size_t height = top_of(band.last) + kBoxHeight + kPadding - top;
    add(R"(<rect class="band" x="{}" y="{}" width="{}" height="{}" rx="5"/>)", kBoxLeft - kPadding,
        top, kBoxWidth + 6 * kPadding, height);
    add(R"svg(<text class="note" transform="translate({} {}) rotate(90)" text-anchor="middle">)svg"
        "by rows</text>",
        kBoxLeft + kBoxWidth + 7, top + height / 2);
  }

  void edge(size_t from, size_t to) {
    if (to == from + 1) {
      return add(R"(<path class="edge" d="M{} {}V{}"/>)", kBoxLeft + kBoxWidth / 2,
                 top_of(from) + kBoxHeight, top_of(to));
    }
    // Longer edges swing wider, so that nested ones never cross.
    const size_t swing = kBoxLeft * 2 * 2 / (to - from + 4);
    add(R"(<path class="edge" d="M{0} {1}C{2} {1} {2} {3} {0} {3}"/>)", kBoxLeft,
        top_of(from) + kBoxHeight * 2 / 3, swing, top_of(to) + kBoxHeight / 3);
  }

  void plan(const Diagram::Arena& arena, size_t left) {
    uint64_t extent = arena.bytes.value_or(0);
    for (const Diagram::Block& block : arena.blocks) {
      extent = std::max(extent, block.offset + block.bytes);
    }
    add(R"(<text x="{}" y="58">Memory plan{}: {}</text>)", left,
        arena.device.empty() ? "" : " on " + arena.device,
        arena.bytes ? fmt::format("an arena of {} bytes", grouped(extent))
                    : format_bytes(extent) + " of intermediate tensors");
    if (extent == 0) return;

    constexpr size_t kTicks = 4;
    for (size_t tick = 0; tick <= kTicks; ++tick) {
      const size_t x = left + kPlanWidth * tick / kTicks;
      add(R"(<path class="rule" d="M{} {}V{}"/>)", x, kTop - 4, top_of(diagram_.steps.size()));
      add(R"(<text class="note" x="{}" y="{}" text-anchor="middle">{}</text>)", x, kTop - 8,
          format_bytes(extent * tick / kTicks));
    }
    const double scale = kPlanWidth / static_cast<double>(extent);
    const auto box_of = [&](const Diagram::Block& block) {
      const size_t top = top_of(block.first);
      return Box{static_cast<double>(left) + static_cast<double>(block.offset) * scale, top,
                 std::max(static_cast<double>(block.bytes) * scale, 2.0),
                 top_of(block.last) + kBoxHeight - top};
    };
    for (const Diagram::Block& block : arena.blocks) {
      const std::string size = fmt::format("{} bytes at offset {}", block.bytes, block.offset);
      fill(
          box_of(block), block.use, block.writer,
          block.use == Use::Tensor ? size : fmt::format("{}: {}", look_of(block.use).legend, size));
    }
    // Labels come last, since blocks may lie over one another.
    for (const Diagram::Block& block : arena.blocks) {
      const Box box = box_of(block);
      const std::string size = format_bytes(block.bytes);
      if (block.use != Use::Overlap && box.width > 8 * static_cast<double>(size.size()))
        add(R"(<text x="{:.1f}" y="{}">{}</text>)", box.x + 4, box.y + 15, size);
    }
    if (std::ranges::count(arena.blocks, Use::Tensor, &Diagram::Block::use) < arena.blocks.size())
      legend(left);
  }

  void fill(const Box& box, Use use, size_t writer, std::string_view title) {
    const Look& look = look_of(use);
    const std::string place = fmt::format(R"(x="{:.1f}" y="{}" width="{:.1f}" height="{}")", box.x,
                                          box.y, box.width, box.height);
    add(R"(<rect class="block" {} fill="{}"><title>{}</title></rect>)", place,
        look.fill.empty() ? colour_of(writer) : look.fill, title);
    if (!look.pattern.empty())
      add(R"(<rect class="{}" {}><title>{}</title></rect>)", look.pattern, place, title);
  }

  void legend(size_t left) {
    constexpr size_t kSwatch = 14;
    constexpr size_t kLetterWidth = 6;
    const size_t top = top_of(diagram_.steps.size()) + 6;
    for (const Use use : {Use::Tensor, Use::Ring, Use::Scratch, Use::Overlap}) {
      const std::string_view name = look_of(use).legend;
      fill({static_cast<double>(left), top, kSwatch, kSwatch}, use, 0, name);
      add(R"(<text class="note" x="{}" y="{}">{}</text>)", left + kSwatch + 4, top + 11, name);
      left += kSwatch * 2 + kLetterWidth * name.size() + 6;
    }
  }

  const Diagram& diagram_;
  std::string svg_;
};

}  // namespace

std::string draw_svg(const Diagram& diagram) { return Painter(diagram).paint(); }

}  // namespace ferrule::cli
