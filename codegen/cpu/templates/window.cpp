// Pooling and depthwise convolutions. Lanes run along the channels, and a register tile along the
// innermost window axis, so that neighbouring windows share their loads.

#include <algorithm>
#include <deque>
#include <functional>

#include "codegen/cpu/templates/narrow/epilogue.h"
#include "codegen/cpu/templates/nest_loops.h"
#include "codegen/cpu/templates/staging.h"
#include "codegen/cpu/templates/templates.h"
#include "codegen/schedule/weight_packing.h"
#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "graph/precision/quantized_forms.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kMostUnrolledTaps = 11;

// A conjunction, as the terms that hold or fail all along a window axis and the others.
struct Condition {
  Expr of_line = boolean(true);
  Expr of_sample = boolean(true);
};

Condition split_condition(const Expr& condition, const WindowAxis& along) {
  if (condition.op() == Op::And) {
    const Condition a = split_condition(condition.operand(0), along);
    const Condition b = split_condition(condition.operand(1), along);
    return {a.of_line & b.of_line, a.of_sample & b.of_sample};
  }
  const bool moves =
      depends_on(condition, along.position.variable) || depends_on(condition, along.tap.variable);
  return moves ? Condition{.of_sample = condition} : Condition{.of_line = condition};
}

int64_t register_lanes(const TemplateContext& context, DType type) {
  return is_byte(type) ? context.target.vector_bytes : context.lanes_of(type);
}

class WindowKernel {
 public:
  WindowKernel(TemplateContext& context, Window window)
      : context_(context),
        builder_(context.builder),
        w_(std::move(window)),
        epilogue_(make_epilogue(context, w_, context.task.outputs()[0])),
        channels_(w_.column.bound()),
        lanes_(
            static_cast<int>(std::min(register_lanes(context, w_.reduction.dtype()), channels_))),
        sample_(variable("sample", w_.data.dtype())),
        term_(substitute(w_.reduction.operand(0), {{w_.data, sample_}})) {
    term_ = builder_.lower(with_channels_last(builder_, term_, w_));
    is_staged_ = !can_read_in_place() || context_.chooser.choose_flag("stage_data", false);
    choose_tiling();
  }

  Region region() {
    return {.batch = sizes_of(w_.batch),
            .rows = blocks_,
            .column_blocks = ceil_div(channels_, block_channels_),
            .overlaps = blocks_.overlap() || channels_ % block_channels_ != 0,
            .emit = std::bind_front(&WindowKernel::emit_item, this)};
  }

  void emit_item(const Region::Item& item) {
    const Substitution batch = fix_axes(w_.batch, item.batch);
    const RowBlocks::Place rows = blocks_.place(builder_, item.row_block);
    const Indices& start = rows.start;
    const Expr first_channel = block_start(item.column_block, block_channels_, channels_);
    std::vector<AxisRange> ranges = {{w_.column.variable, first_channel, block_channels_}};
    std::vector<Axis> lines;
    for (size_t d = 0; d < w_.rows.size(); ++d) {
      ranges.push_back({w_.rows[d].variable, start[d], Dim::of(rows.size[d])});
      if (d + 1 < w_.rows.size()) lines.emplace_back("line", Dim::of(rows.size[d]));
    }
    for (const Axis& tap : w_.depth) ranges.push_back({tap.variable, 0, tap.bound()});
    const Expr data = load_block(substitute(w_.data, batch), ranges);

    builder_.loops(lines, [&](const Indices& line) {
      for_each_tile(rows.size.back(), [&](const Expr& first, int64_t count) {
        Indices local = line;
        local.push_back(first);
        builder_.loop("vector", ceil_div(block_channels_, lanes_), [&](const Expr& vector) {
          const Expr channel = block_start(vector, lanes_, block_channels_);
          const std::vector<Expr> totals =
              reduce_tile(data, substitute(term_, batch), {local, count, start.back()}, channel,
                          first_channel + channel);
          Substitution position = batch;
          for (size_t d = 0; d < line.size(); ++d)
            position.emplace(w_.rows[d].variable, start[d] + line[d]);
          std::deque<Epilogue> epilogues;
          std::vector<Epilogue::Piece> pieces;
          for (int64_t i = 0; i < count; ++i) {
            position[w_.rows.back().variable] = start.back() + local.back() + i;
            pieces.push_back({&epilogues.emplace_back(epilogue_.at(position)),
                              first_channel + channel, totals[i]});
          }
          Epilogue::store_all(pieces);
        });
      });
    });
  }

 private:
  // Neighbouring windows along the last row axis.
  struct Tile {
    /// Within the block, which starts at `block_start` along that axis.
    Indices first;
    int64_t width;
    Expr block_start;
  };

  void for_each_tile(const Expr& width, const std::function<void(const Expr&, int64_t)>& body) {
    if (width.op() != Op::Const) return for_each_piece(builder_, "tile", width, tile_, body);
    const int64_t tile = std::min(tile_, width.range().high);
    builder_.loop("tile", ceil_div(width, tile),
                  [&](const Expr& number) { body(block_start(number, tile, width), tile); });
  }

  // `condition` without the terms that hold wherever the tile lies along a line of run-time size.
  // Each is linear in that place, so it is enough that it holds at the worse end.
  Expr without_certain_terms(const Expr& condition, const Tile& tile) const {
    if (condition.op() == Op::And) {
      return without_certain_terms(condition.operand(0), tile) &
             without_certain_terms(condition.operand(1), tile);
    }
    const Expr& start = tile.block_start;
    const bool is_linear = (condition.op() == Op::Lt || condition.op() == Op::Le) &&
                           condition.operand(0).dtype() == DType::Int64 && start.op() == Op::Var &&
                           stride_along(condition.operand(0) - condition.operand(1), start);
    if (w_.rows.back().is_static() || !is_linear) return condition;
    const auto holds_at = [&](const Expr& place) {
      const Expr margin = substitute(condition.operand(1) - condition.operand(0),
                                     {{start, place - tile.first.back()}});
      return binary(condition.op(), 0, margin) == boolean(true);
    };
    const bool rises = *stride_along(condition.operand(1) - condition.operand(0), start) > 0;
    return holds_at(rises ? 0 : w_.rows.back().extent - tile.width) ? boolean(true) : condition;
  }

  // Whether the data, but for its padding, lies in memory as vectors of channels.
  bool can_read_in_place() const {
    Expr data = builder_.lower(w_.data);
    if (data.op() == Op::Guard) {
      if (depends_on(data.operand(0), w_.column.variable) || depends_on_data(data.operand(0)) ||
          data.operand(2).op() != Op::Const)
        return false;
      data = data.operand(1);
    }
    return data.op() == Op::Load && LinearForm(at_ordering_sizes(data.operand(0))).is_affine() &&
           stride_along(data.operand(0), w_.column.variable) == 1;
  }

  void choose_tiling() {
    Chooser& chooser = context_.chooser;
    const int64_t width = w_.rows.back().bound();
    std::vector<int64_t> widths;
    int64_t best = 1;
    const auto cost = [&](int64_t tile) { return ceil_div(width, tile) * (tile + 2); };
    for (int64_t tile = 1; tile <= std::min<int64_t>(width, context_.target.vector_registers / 2);
         ++tile) {
      if (cost(tile) <= cost(best)) best = tile;
      if (tile >= 4) widths.push_back(tile);
    }
    // A power of two leaves the fewest kinds of shorter tiles.
    if (!w_.rows.back().is_static()) best = std::min<int64_t>(width, 8);
    tile_ = chooser.choose("tile_width", widths, best);

    const auto channels_for = [&](int64_t most) {
      return std::min(channels_, round_up(ceil_div(channels_, ceil_div(channels_, most)), lanes_));
    };
    // Blocks overlap where they do not divide the channels.
    const bool overlaps = 8 * round_up(channels_, channels_for(64)) > 9 * channels_;
    block_channels_ = chooser.choose("block_channels",
                                     {channels_for(16), channels_for(32), channels_for(64),
                                      channels_for(128), channels_for(512)},
                                     channels_for(overlaps ? 128 : 64));
    int64_t bytes_per_row = block_channels_ * size_of(w_.data.dtype());
    for (const WindowAxis& window_axis : w_.window_axes) bytes_per_row *= window_axis.stride;
    const int64_t others = typical_points(w_.batch) * ceil_div(channels_, block_channels_);
    const int64_t rows =
        std::min(context_.target.l2_cache_bytes / 4 / bytes_per_row,
                 typical_points(w_.rows) / ceil_div(context_.wanted_items(), others));
    blocks_ = choose_row_blocks(chooser, "block_rows", shape_of(w_.rows), rows, tile_);
    blocks_.threads = context_.target.threads;
  }

  // The data, with each variable of `ranges` counted from its start.
  Expr load_block(const Expr& data, const std::vector<AxisRange>& ranges) {
    return is_staged_ ? stage_block(context_, data, data.dtype(), w_.window_axes, ranges,
                                    {w_.column.variable})
                      : block_in_place(builder_, data, ranges);
  }

  std::vector<Expr> reduce_tile(const Expr& data, const Expr& term, const Tile& tile,
                                const Expr& local_channel, const Expr& channel) {
    const Indices& first = tile.first;
    const Op combiner = w_.reduction.combiner();
    std::vector<Expr> totals;
    for (int64_t i = 0; i < tile.width; ++i) {
      totals.push_back(
          builder_.local("total", broadcast(Expr(identity_of(combiner, term.dtype())), lanes_)));
    }
    // The taps along the tile are unrolled, so that each load is done once for all its windows.
    const WindowAxis& along = *std::find_if(
        w_.window_axes.begin(), w_.window_axes.end(), [&](const WindowAxis& window_axis) {
          return window_axis.position.variable == w_.rows.back().variable;
        });
    const int64_t unrolled = along.tap.bound() <= kMostUnrolledTaps ? along.tap.bound() : 1;
    std::vector<Axis> looped = w_.depth;
    if (unrolled > 1)
      std::erase_if(looped, [&](const Axis& a) { return a.variable == along.tap.variable; });

    const auto accumulate_line = [&](const Indices& point, const Expr& line) {
      std::vector<Expr> terms;
      const Expr samples = variable("samples", data.dtype(), lanes_);
      for (int64_t tap = 0; tap < unrolled; ++tap) {
        const Expr here = substitute(substitute(term, looped, point), {{along.tap.variable, tap}});
        terms.push_back(bind_loads(
            vectorize(here, {w_.column.variable, channel, lanes_}, {{sample_, samples}})));
      }
      const int64_t span = (tile.width - 1) * along.stride + (unrolled - 1) * along.dilation + 1;
      for (int64_t offset = 0; offset < span; ++offset) {
        Expr loaded;
        for (int64_t tap = 0; tap < unrolled; ++tap) {
          const int64_t distance = offset - tap * along.dilation;
          const int64_t i = distance / along.stride;
          if (distance < 0 || distance % along.stride != 0 || i >= tile.width) continue;
          if (!loaded.has_value()) {
            Expr element = substitute(
                line, {{along.position.variable, first.back() + i}, {along.tap.variable, tap}});
            if (element.op() == Op::Guard) {
              element = guard(without_certain_terms(element.operand(0), tile), element.operand(1),
                              element.operand(2));
            }
            loaded = builder_.let("data",
                                  vectorize(element, {w_.column.variable, local_channel, lanes_}));
          }
          builder_.assign(totals[i], accumulate(combiner, totals[i],
                                                substitute(terms[tap], {{samples, loaded}})));
        }
      }
    };
    builder_.loops(looped, [&](const Indices& point) {
      const Expr line =
          substitute(substitute(data, looped, point), {w_.rows.begin(), w_.rows.end() - 1},
                     {first.begin(), first.end() - 1});
      if (line.op() != Op::Guard) {
        accumulate_line(point, line);
        return;
      }
      // A whole line of padding is decided once, and most of the rest by the range of an index.
      const Condition inside = split_condition(line.operand(0), along);
      builder_.when(
          inside.of_line,
          [&] {
            accumulate_line(point, guard(inside.of_sample, line.operand(1), line.operand(2)));
          },
          [&] { accumulate_line(point, line.operand(2)); });
    });
    return totals;
  }

  // Loads each weight once, ahead of its uses.
  Expr bind_loads(const Expr& term) {
    Substitution bound;
    for (const Expr& load : find_all(term, Op::Load))
      bound.emplace(load, builder_.let("weight", load));
    return substitute(term, bound);
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  Window w_;
  Epilogue epilogue_;
  int64_t channels_;
  int lanes_;
  /// What the reduction combines, with `sample_` in place of the data.
  Expr sample_;
  Expr term_;

  bool is_staged_ = true;
  int64_t tile_ = 1;
  int64_t block_channels_ = 1;
  RowBlocks blocks_;
};

}  // namespace

bool emit_window(TemplateContext& context) {
  const auto* window = std::get_if<Window>(&context.task.structure);
  if (window == nullptr) return false;
  WindowKernel kernel(context, *window);
  emit_phase(context.builder, kernel.region());
  return true;
}

}  // namespace ingot::cpu
