#include "codegen/cpu/templates/bilinear/slot_products.h"

#include <algorithm>

#include "codegen/cpu/templates/nest.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

constexpr DType kFloat = DType::Float32;
// One cache line between planes keeps their equal offsets out of the same cache set.
constexpr int64_t kPlanePadding = 16;

struct WeightPacker {
  BilinearForm form;
  ColumnPanels panels;
  int64_t chunk_panels;
  WeightTransform prepare;

  int64_t count() const { return panels.count() * panels.width() * form.depth * form.planes(); }

  Tensor operator()(const Tensor& weights) const {
    const Tensor source = prepare(weights);
    std::vector<int64_t> columns = panels.columns_by_position();
    for (int64_t& column : columns) column = form.column_offsets[column];
    const auto first = [&](int slot) { return form.first_plane(slot).constant().as_integer(); };

    Tensor packed(kFloat, {count()});
    float* next = packed.data<float>();
    for (int64_t chunk = 0; chunk < panels.count(); chunk += chunk_panels) {
      for (int slot = 0; slot < form.slots; ++slot) {
        const int64_t begin = first(slot);
        const int64_t end = first(slot + 1);
        for (int64_t panel = chunk; panel < chunk + chunk_panels; ++panel) {
          for (int64_t plane = begin; plane < end; ++plane) {
            next = write_segment(source.data<float>(), form.factors[plane],
                                 &columns[panel * panels.width()], next);
          }
        }
      }
    }
    return packed;
  }

  float* write_segment(const float* source, const std::vector<double>& factors,
                       const int64_t* columns, float* next) const {
    std::vector<std::pair<double, int64_t>> terms;
    for (size_t t = 0; t < factors.size(); ++t) {
      if (factors[t] != 0) terms.emplace_back(factors[t], form.term_offsets[t]);
    }
    for (const int64_t depth : form.depth_offsets) {
      for (int64_t j = 0; j < panels.width(); ++j) {
        double sum = 0;
        for (const auto& [factor, offset] : terms)
          sum += factor * source[offset + depth + columns[j]];
        *next++ = static_cast<float>(sum);
      }
    }
    return next;
  }
};

}  // namespace

double product_cost(double weight_vectors, int64_t rows) {
  constexpr double kFetch = 10;
  return weight_vectors * (std::max(static_cast<double>(rows), kFetch) + 0.2 * kFetch);
}

SlotProducts::SlotProducts(TemplateContext& context, BilinearForm form)
    : context_(context),
      builder_(context.builder),
      form_(std::move(form)),
      panels_(form_.columns, context.lanes_of(kFloat), 1) {
  choose_blocks();
  choose_chunks();
  unroll_ = tile_.choose_unroll(context.chooser);
  prefetches_data_ = context.chooser.choose_flag("prefetch_data", streams_data(context));
}

// A block's planes should stay in the second-level cache. But weights that do not fit there are
// read again for each block, and the further away they lie, the more tiles it takes to pay for
// that.
void SlotProducts::choose_blocks() {
  const int64_t cache = context_.target.l2_cache_bytes;
  const int64_t tile_bytes = size_of(kFloat) * form_.planes() * form_.depth;
  const int64_t weight_bytes = tile_bytes * form_.columns;
  const int64_t budget = weight_bytes <= 6 * cache ? cache / 2 : 2 * cache;
  const int64_t fit =
      weight_bytes <= cache / 2 ? 12 : std::clamp<int64_t>(budget / tile_bytes, 24, 64);
  // Many threads need more pieces than the columns alone can give.
  const int64_t share = form_.tiles * panels_.count() / (int64_t{2} * context_.target.threads);
  const int64_t tiles =
      context_.target.threads > 2 ? std::min(fit, std::max<int64_t>(share, 8)) : fit;
  const auto computed_rows = [&](int rows) {
    return fit_row_blocks({form_.tiles}, tiles, rows).computed_rows(rows);
  };
  tile_ = choose_tile(context_, {.most_rows = form_.tiles,
                                 .column_vectors = panels_.count(),
                                 .fewest_panels = context_.target.threads /
                                                  ceil_div(form_.tiles, tiles + tiles / 4),
                                 .rows_are_near = true,
                                 .computed_rows = computed_rows});
  panels_.vectors = tile_.vectors;
  blocks_ = choose_row_blocks(context_.chooser, "block_tiles", {form_.tiles}, tiles, tile_.rows);
  prefetches_weights_ = context_.chooser.choose_flag("prefetch_weights", weight_bytes > cache / 2);
}

void SlotProducts::choose_chunks() {
  const int64_t blocks = blocks_.counts()[0];
  // Shared planes pass through the shared cache, which only much idleness is worth.
  const bool is_uneven = 4 * round_up(blocks, context_.target.threads) > 5 * blocks;
  shares_planes_ = blocks < 4 * context_.wanted_items() &&
                   context_.chooser.choose_flag("share_planes", is_uneven);

  // Each chunk reads all planes again, so those that overflow the cache call for wide chunks.
  const int64_t cache = context_.target.l2_cache_bytes;
  const int64_t budget =
      size_of(kFloat) * form_.planes() * block() * form_.depth > cache ? cache : cache / 3;
  std::vector<int64_t> options;
  int64_t preferred = 1;
  for (int64_t panels = 1; panels <= std::min<int64_t>(panels_.count(), 8); ++panels) {
    if (panels_.count() % panels != 0) continue;
    options.push_back(panels);
    const int64_t slot_bytes = size_of(kFloat) * form_.slots * block() * panels * panels_.width();
    const bool leaves_items =
        !shares_planes_ || blocks * panels_.count() / panels >= context_.wanted_items();
    if (slot_bytes <= budget && leaves_items) preferred = panels;
  }
  chunk_panels_ = context_.chooser.choose("chunk_panels", options, preferred);
}

int64_t SlotProducts::plane_size() const {
  return (shares_planes_ ? form_.tiles : block()) * form_.depth + kPlanePadding;
}

int64_t SlotProducts::slot_size() const { return block() * chunk_width() + kPlanePadding; }

void SlotProducts::emit(const Value& weights, const WeightTransform& prepare,
                        Transforms& transforms) {
  const WeightPacker packer{form_, panels_, chunk_panels_, prepare};
  weights_ = builder_.packed_input(weights, kFloat, packer.count(), packer);
  planes_ = shares_planes_
                ? builder_.shared_scratch("planes", kFloat, form_.planes() * plane_size())
                : builder_.private_scratch("planes", kFloat, form_.planes() * plane_size());
  slots_ = builder_.private_scratch("slots", kFloat, form_.slots * slot_size());

  const auto transform = [&](const Expr& tile, const Expr& row) {
    transforms.transform_input(tile, [&](const Expr& plane, const Expr& depth, const Expr& value) {
      builder_.store(planes_, plane * plane_size() + row * form_.depth + depth, value);
    });
  };
  const auto first_tile = [&](const Expr& number) {
    return builder_.let("first", blocks_.start({number})[0]);
  };
  const int64_t blocks = blocks_.counts()[0];
  const int64_t chunks = panels_.count() / chunk_panels_;
  if (shares_planes_) {
    builder_.parallel({form_.tiles}, [&](const Indices& item) { transform(item[0], item[0]); });
    const bool overlap = blocks_.overlap() || panels_.overlap();
    builder_.parallel_blocks({chunks, blocks}, overlap, [&](const Indices& item) {
      const Expr first = first_tile(item[1]);
      emit_chunk({first, first, Lookahead(context_)}, item[0], transforms);
    });
    return;
  }
  builder_.parallel_blocks({blocks}, blocks_.overlap(), [&](const Indices& item) {
    Block tiles{first_tile(item[0]), 0, Lookahead(context_)};
    if (prefetches_data_ && blocks > 1) {
      const Axis tile("tile", block());
      transforms.announce_input(tile, first_tile(minimum(item[0] + 1, blocks - 1)) + tile.index(),
                                tiles.upcoming);
    }
    builder_.loop("tile", block(), [&](const Expr& t) { transform(tiles.first_tile + t, t); });
    builder_.loop("chunk", chunks,
                  [&](const Expr& chunk) { emit_chunk(tiles, chunk, transforms); });
  });
}

void SlotProducts::emit_chunk(const Block& tiles, const Expr& chunk, Transforms& transforms) {
  Lookahead results(context_);
  if (prefetches_data_) {
    const Axis tile("tile", block());
    const Axis column("column", std::min(chunk_width(), form_.columns));
    transforms.announce_output(tile, tiles.first_tile + tile.index(), column,
                               block_start(chunk, column.bound(), form_.columns) + column.index(),
                               results);
  }
  builder_.loop("slot", form_.slots, [&](const Expr& slot) {
    const Expr before = form_.first_plane(slot);
    const Expr segments = form_.first_plane(slot + 1) - before;
    builder_.loop("panel", chunk_panels_, [&](const Expr& panel) {
      const Expr first_segment = builder_.let(
          "segment", (chunk * form_.planes() + before) * chunk_panels_ + panel * segments);
      builder_.loop("tile", ceil_div(block(), tile_.rows), [&](const Expr& tile) {
        emit_product(tiles, slot, first_segment, panel, tile, results);
      });
    });
  });
  const int64_t vectors = chunk_width() / panels_.lanes;
  builder_.loop("tile", block(), [&](const Expr& t) {
    builder_.loop("vector", vectors, [&](const Expr& vector) {
      transforms.transform_output(
          tiles.first_tile + t, panels_.first_column(chunk * vectors + vector),
          [&](const Expr& slot) {
            return load_lanes(slots_,
                              slot * slot_size() + t * chunk_width() + vector * panels_.lanes,
                              panels_.lanes);
          });
    });
  });
}

void SlotProducts::emit_product(const Block& tiles, const Expr& slot, const Expr& first_segment,
                                const Expr& panel, const Expr& tile, const Lookahead& results) {
  const int lanes = panels_.lanes;
  const int64_t width = panels_.width();
  const int64_t depth = form_.depth;
  const Expr row = block_start(tile, tile_.rows, block());
  const Expr first_plane = form_.first_plane(slot);
  // No slot has more planes than the first.
  const int64_t most_segments = form_.first_plane(1).constant().as_integer();
  const Expr segments = clamp(form_.first_plane(slot + 1) - first_plane, 1, most_segments);

  const RegisterTile sums(builder_, tile_, kFloat, lanes);
  builder_.loop("segment", segments, [&](const Expr& segment) {
    const Expr data = builder_.let(
        "data", (first_plane + segment) * plane_size() + (tiles.first_row + row) * depth);
    const Expr weights = builder_.let("weights", (first_segment + segment) * depth * width);
    const int64_t row_tiles = ceil_div(block(), tile_.rows);
    const int64_t passes = form_.planes() * chunk_panels_ * row_tiles;
    const Expr pass = builder_.let("pass", first_segment * row_tiles + tile * segments + segment);
    tiles.upcoming.fetch_share(pass, passes * panels_.count() / chunk_panels_);
    results.fetch_share(floor_mod(pass, passes), passes);

    const auto multiply_add = [&](const Expr& k) {
      sums.multiply_add(
          [&](int r) { return planes_({data + r * depth + k}); },
          [&](int v) { return load_lanes(weights_, weights + k * width + v * lanes, lanes); });
    };
    // Each tile fetches its share of the weights to come.
    const int64_t per_step = ceil_div(width, row_tiles);
    unrolled_loop(builder_, depth, unroll_, multiply_add, [&](const Expr& k) {
      if (!prefetches_weights_) return;
      prefetch_range(builder_, weights_,
                     weights + most_segments * depth * width + (tile * depth + k) * per_step,
                     unroll_ * per_step);
    });
  });
  const Expr first = slot * slot_size() + row * chunk_width() + panel * width;
  for (int r = 0; r < tile_.rows; ++r) {
    for (int v = 0; v < tile_.vectors; ++v) {
      builder_.store(slots_, first + r * chunk_width() + v * lanes, sums.at(r, v));
    }
  }
}

}  // namespace ingot
