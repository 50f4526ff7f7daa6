#include "codegen/cpu/templates/bilinear/slot_products.h"

#include <algorithm>

#include "codegen/schedule/nest.h"
#include "codegen/schedule/weight_packing.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

constexpr DType kFloat = DType::Float32;
// One cache line between planes keeps their equal offsets out of the same cache set.
constexpr int64_t kPaddingBytes = 64;

}  // namespace

bool has_transformable_weights(const Contraction& contraction) {
  return contraction.batch.empty() && contraction.column.is_static() &&
         are_static(contraction.depth) && !contraction.weight.has_symbols() &&
         contraction.reduction.dtype() == kFloat && contraction.weight.source().is_constant() &&
         is_float(contraction.weight.dtype());
}

double product_cost(int vector_bytes, double weight_vectors, int64_t rows) {
  // A model's large layers do not stay in the last cache from one run to the next.
  constexpr double kMostCachedBytes = 4 << 20;
  const bool is_far = weight_vectors * vector_bytes > kMostCachedBytes;
  const double fetch = std::max(is_far ? 0.42 * vector_bytes : 0, 10.);
  return weight_vectors * (std::max(static_cast<double>(rows), fetch) + 0.2 * fetch);
}

SlotProducts::SlotProducts(TemplateContext& context, BilinearForm form)
    : context_(context),
      builder_(context.builder),
      form_(std::move(form)),
      micro_kernel_(form_.micro_kernel),
      panels_(form_.columns, micro_kernel_.lanes, 1) {
  micro_kernel_.lanes = panels_.lanes;
  choose_blocks();
  choose_chunks();
  unroll_ = tile_.choose_unroll(context.chooser, micro_kernel_);
  prefetches_data_ = context.chooser.choose_flag("prefetch_data", streams_data(context));
}

// A block's planes should stay in the second-level cache. But weights that do not fit there are
// read again for each block, and the further away they lie, the more tiles it takes to pay for
// that.
void SlotProducts::choose_blocks() {
  const int64_t cache = context_.target.l2_cache_bytes;
  const int64_t tile_bytes = form_.planes() * plane_bytes();
  const int64_t weight_bytes = form_.combinations() * plane_bytes() * form_.columns;
  const int64_t budget = weight_bytes <= 6 * cache ? cache / 2 : 2 * cache;
  const int64_t fit =
      weight_bytes <= cache / 2 ? 12 : std::clamp<int64_t>(budget / tile_bytes, 24, 64);
  // Many threads need more pieces than the columns alone can give.
  const int64_t share =
      typical(form_.tiles) * panels_.count() / (int64_t{2} * context_.target.threads);
  const int64_t tiles =
      context_.target.threads > 2 ? std::min(fit, std::max<int64_t>(share, 8)) : fit;
  const auto computed_rows = [&](int rows) {
    return fit_row_blocks({form_.tiles}, tiles, rows).computed_rows(rows);
  };
  // A small size in a range has one block, which only its columns can share among threads.
  const int64_t threads = context_.target.threads;
  const int64_t fewest_panels =
      std::max(threads / ceil_div(typical(form_.tiles), tiles + tiles / 4),
               form_.tiles.is_static() ? 0 : std::min<int64_t>(threads, 2));
  tile_ = choose_tile(context_, micro_kernel_,
                      {.most_rows = form_.tiles.bound,
                       .column_vectors = panels_.count(),
                       .fewest_panels = fewest_panels,
                       .rows_are_near = true,
                       .matches_panels = true,
                       .computed_rows = computed_rows});
  panels_.vectors = tile_.vectors;
  blocks_ = choose_row_blocks(context_.chooser, "block_tiles", {form_.tiles}, tiles, tile_.rows);
  // Each thread that has tiles of its own reads all the weights.
  if (weight_bytes <= cache / 2) blocks_.threads = threads;
  prefetches_weights_ = context_.chooser.choose_flag("prefetch_weights", weight_bytes > cache / 2);
}

void SlotProducts::choose_chunks() {
  const int64_t blocks = blocks_.counts()[0];
  // Shared planes pass through the shared cache, which only much idleness is worth.
  const bool is_uneven = 4 * round_up(blocks, context_.target.threads) > 5 * blocks;
  shares_planes_ = form_.tiles.is_static() && blocks < 4 * context_.wanted_items() &&
                   context_.chooser.choose_flag("share_planes", is_uneven);

  // Each chunk reads all planes again, so those that overflow the cache call for wide chunks.
  const int64_t cache = context_.target.l2_cache_bytes;
  const int64_t budget = form_.planes() * block() * plane_bytes() > cache ? cache : cache / 3;
  std::vector<int64_t> options;
  int64_t preferred = 1;
  for (int64_t panels = 1; panels <= std::min<int64_t>(panels_.count(), 8); ++panels) {
    if (panels_.count() % panels != 0) continue;
    options.push_back(panels);
    const int64_t slot_bytes =
        size_of(micro_kernel_.sum_type) * form_.slots * block() * panels * panels_.width();
    const int64_t chunks = panels_.count() / panels;
    const bool leaves_items = form_.tiles.is_static()
                                  ? !shares_planes_ || blocks * chunks >= context_.wanted_items()
                                  : chunks >= context_.target.threads;
    if (slot_bytes <= budget && leaves_items) preferred = panels;
  }
  const int64_t shared = context_.shared_or("chunk_panels", preferred);
  chunk_panels_ = context_.chooser.choose("chunk_panels", options,
                                          panels_.count() % shared == 0 ? shared : preferred);
}

int64_t SlotProducts::plane_size() const {
  return (shares_planes_ ? form_.tiles.bound : block()) * form_.depth +
         kPaddingBytes / size_of(micro_kernel_.data_type);
}

int64_t SlotProducts::slot_size() const {
  return block() * chunk_width() + kPaddingBytes / size_of(micro_kernel_.sum_type);
}

Value SlotProducts::transformed_weights() const {
  const Axis term("term", std::ssize(form_.factors[0]));
  const Axis chunk("chunk", panels_.count() / chunk_panels_);
  const Axis combination("combination", form_.combinations());
  const Axis panel("panel", chunk_panels_);
  const Axis step("step", steps());
  const Axis member("member", micro_kernel_.depth_group);
  const Expr k = step.index() * member.bound() + member.index();
  const Axis vector("vector", panels_.vectors);
  const Axis lane("lane", panels_.lanes);
  // The weights are first gathered into panels, so that the transform works on whole vectors.
  const std::vector<Axis> gathered_axes = {chunk, term, panel, step, vector, lane, member};
  const Expr column = panels_.column_at(chunk.index() * chunk_panels_ + panel.index(),
                                        vector.index(), lane.index());
  const Value gathered = rearranged(gathered_axes, form_.weight(term.index(), k, column));

  std::vector<double> flat;
  for (const std::vector<double>& row : form_.factors)
    flat.insert(flat.end(), row.begin(), row.end());
  const Value factors("factors",
                      Tensor::of_floats(DType::Float64, {combination.bound(), term.bound()}, flat));
  const Value scales("scales",
                     Tensor::of_floats(DType::Float64, {combination.bound()}, form_.scales));
  const Expr sum = reduce(Op::Add, {term},
                          factors({combination.index(), term.index()}) *
                              cast(DType::Float64, gathered(indices_of(gathered_axes))));
  return rearranged({chunk, combination, panel, step, vector, lane, member},
                    cast(micro_kernel_.weight_type, sum * scales({combination.index()})));
}

Expr SlotProducts::first_weight(const Expr& chunk, const Expr& combination,
                                const Expr& panel) const {
  return ((chunk * form_.combinations() + combination) * chunk_panels_ + panel) * form_.depth *
         panels_.width();
}

Packing SlotProducts::packing() const {
  return {{"panel_vectors", tile_.vectors}, {"chunk_panels", chunk_panels_}};
}

Value SlotProducts::pack(const Value& weights) const {
  for (const auto& [name, value] : packing()) builder_.note_packing(name, value);
  return builder_.packed_input(weights, transformed_weights());
}

void SlotProducts::emit(const Value& packed, Transforms& transforms) {
  weights_ = packed;
  planes_ = shares_planes_ ? builder_.shared_scratch("planes", micro_kernel_.data_type,
                                                     form_.planes() * plane_size())
                           : builder_.private_scratch("planes", micro_kernel_.data_type,
                                                      form_.planes() * plane_size());
  slots_ = builder_.private_scratch("slots", micro_kernel_.sum_type, form_.slots * slot_size());

  const auto transform = [&](const Expr& tile, const Expr& row) {
    transforms.transform_input(tile, [&](const Expr& plane, const Expr& depth, const Expr& value) {
      builder_.store(planes_, plane * plane_size() + row * form_.depth + depth, value);
    });
  };
  if (!shares_planes_) return emit_blocks(transform, transforms);

  builder_.parallel({form_.tiles.bound}, [&](const Indices& item) { transform(item[0], item[0]); });
  const bool overlap = blocks_.overlap() || panels_.overlap();
  const int64_t chunks = panels_.count() / chunk_panels_;
  builder_.parallel_blocks({chunks, blocks_.counts()[0]}, overlap, [&](const Indices& item) {
    const Expr first = builder_.let("first", blocks_.start({item[1]})[0]);
    emit_chunk({first, block(), first, Lookahead(context_)}, item[0], transforms);
  });
}

// A work item transforms a block for itself. Where a run has too few blocks for its threads,
// several do so for one block, and share its chunks.
void SlotProducts::emit_blocks(const std::function<void(const Expr&, const Expr&)>& transform,
                               Transforms& transforms) {
  const Expr blocks = blocks_.true_counts()[0];
  const int64_t chunks = panels_.count() / chunk_panels_;
  const int64_t threads = context_.target.threads;
  const Expr is_even = eq(floor_mod(blocks, threads), 0) | ge(blocks, 2 * threads);
  const Expr parts =
      form_.tiles.is_static() ? Expr(1) : select(is_even, 1, std::min(chunks, threads));
  const bool overlap = blocks_.overlap() || (parts != Expr(1) && panels_.overlap());
  builder_.parallel_blocks({parts, blocks}, overlap, [&](const Indices& item) {
    const RowBlocks::Place place = blocks_.place(builder_, {item[1]});
    Block tiles{builder_.let("first", place.start[0]), place.size[0], 0, Lookahead(context_)};
    if (prefetches_data_ && blocks != Expr(1)) {
      const Axis tile("tile", block());
      const Expr next = builder_.let("first", blocks_.start(blocks_.next({item[1]}))[0]);
      transforms.announce_input(tile, next + tile.index(), tiles.upcoming);
    }
    builder_.loop("tile", tiles.count, [&](const Expr& t) { transform(tiles.first_tile + t, t); });
    const Expr share = builder_.let("share", ceil_div(chunks, parts));
    const Expr first = builder_.let("chunk", item[0] * share);
    builder_.loop("chunk", minimum(share, chunks - first), [&](const Expr& chunk) {
      emit_chunk(tiles, minimum(first + chunk, chunks - 1), transforms);
    });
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
    builder_.loop("panel", chunk_panels_, [&](const Expr& panel) {
      if (tiles.count.op() != Op::Const) {
        for_each_row_tile(builder_, tiles.count, tile_.rows, [&](const Expr& row, int64_t rows) {
          emit_product(tiles, {chunk, slot, panel, floor_div(row, tile_.rows), row, rows}, results);
        });
        return;
      }
      builder_.loop("tile", ceil_div(block(), tile_.rows), [&](const Expr& row_tile) {
        const Expr row = block_start(row_tile, tile_.rows, block());
        emit_product(tiles, {chunk, slot, panel, row_tile, row, tile_.rows}, results);
      });
    });
  });
  const int64_t vectors = chunk_width() / panels_.lanes;
  builder_.loop("tile", tiles.count, [&](const Expr& t) {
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

void SlotProducts::emit_product(const Block& tiles, const TilePlace& place,
                                const Lookahead& results) {
  const int64_t width = panels_.width();
  const int64_t depth = form_.depth;
  const Expr& row = place.row;
  // A slot sums the products of one or more planes, its segments. None has more than the first.
  const int64_t most_segments = form_.first_plane(1).constant().as_integer();
  const Expr first_plane = form_.first_plane(place.slot);
  const Expr segments = clamp(form_.first_plane(place.slot + 1) - first_plane, 1, most_segments);
  const Axis segment(index_variable("segment", most_segments), segments);
  const Axis step("step", steps());
  const int64_t group = micro_kernel_.depth_group;
  const Expr k = step.index() * group;

  TileProduct tile{.depth = {step}, .unroll = unroll_};
  if (most_segments > 1) tile.depth.insert(tile.depth.begin(), segment);
  const Expr data =
      builder_.let("data", first_plane * plane_size() + (tiles.first_row + row) * depth);
  for (int r = 0; r < place.rows; ++r) {
    tile.data.push_back(planes_({data + segment.index() * plane_size() + r * depth + k}));
  }
  const auto weights_at = [&](const Expr& chunk, const Expr& slot, const Expr& panel) {
    return first_weight(chunk, form_.combination_of(slot, segment.index()), panel);
  };
  const Expr weights = weights_at(place.chunk, place.slot, place.panel);
  for (int v = 0; v < tile_.vectors; ++v) {
    tile.weights.push_back(weights_({weights + k * width + v * panels_.lanes * group}));
  }

  // The passes of register tiles over segments are numbered in their order, within the chunk.
  const int64_t row_tiles = ceil_div(block(), tile_.rows);
  const int64_t passes = form_.planes() * chunk_panels_ * row_tiles;
  const Expr pass =
      builder_.let("pass", first_plane * chunk_panels_ * row_tiles +
                               (place.panel * row_tiles + place.row_tile) * segments) +
      segment.index();
  if (place.rows == tile_.rows) {
    tile.prefetches.add_share(tiles.upcoming, place.chunk * passes + pass,
                              passes * panels_.count() / chunk_panels_);
    tile.prefetches.add_share(results, pass, passes);
  }
  if (prefetches_weights_ && 2 * place.rows >= tile_.rows) {
    // Each tile fetches its share of the next panel, which may be the next slot's first.
    const Indices next = builder_.let_all(
        "next",
        unflatten(place.slot * chunk_panels_ + place.panel + 1, {2, form_.slots, chunk_panels_}));
    // A block of run-time size may end early, so its first tiles fetch it all.
    const int64_t shares =
        form_.tiles.is_static() ? row_tiles : std::min<int64_t>(row_tiles, tile_.vectors);
    const int64_t per_step = ceil_div(width * group, shares);
    const Expr fetched = (minimum(place.row_tile, shares - 1) * steps() + step.index()) * per_step;
    tile.prefetches.add_stream(
        weights_({weights_at(place.chunk + next[0], next[1], next[2]) + fetched}), per_step);
  }

  const TileSums sums = emit_tile_loop(builder_, micro_kernel_, tile);
  const Expr first = place.slot * slot_size() + row * chunk_width() + place.panel * width;
  for (int r = 0; r < place.rows; ++r) {
    for (int v = 0; v < tile_.vectors; ++v) {
      builder_.store(slots_, first + r * chunk_width() + v * panels_.lanes, sums[r][v]);
    }
  }
}

}  // namespace ingot::cpu
