// Each step multiplies a slice of both operands in shared memory. Later slices are on their way
// meanwhile: the next in registers or, with asynchronous copies, several in shared memory.

#include "codegen/cuda/templates/block_product.h"

#include <algorithm>
#include <numeric>

#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "support/arithmetic.h"

namespace ingot::cuda {
namespace {

// The side of the matrices that Collective::Kind::MultiplyFragments takes.
constexpr int64_t kFragment = 16;

// The elements in 16 bytes. Eight such chunks span the banks of shared memory.
int64_t chunk_of(DType type) { return 16 / size_of(type); }

// A line of that many more elements starts in other banks than the last. For tensor cores, the
// chunks of each line are rotated instead, which keeps stores free of conflicts too.
int64_t line_padding(const ProductTile& tile) {
  return tile.tensor_cores ? 0 : chunk_of(tile.type);
}

/// How threads read an operand.
struct Direction {
  bool along_depth = true;
  int lanes = 1;
};

// Neighbouring threads, and the lanes of each, go the way in which the elements are neighbours.
Direction direction_of(const Operand& operand) {
  Direction direction;
  const Expr load = largest_load(operand.element);
  if (!load.has_value()) return direction;
  const Expr& index = load.operand(0);
  const Axis& deepest = operand.depth.back();
  if (!operand.across.empty()) {
    const double across = mean_stride(index, operand.across.back());
    const bool is_short = deepest.bound() < 4 && across <= 2;
    direction.along_depth = !is_short && mean_stride(index, deepest) <= across;
  }
  const Axis& axis = direction.along_depth ? deepest : operand.across.back();
  if (stride_along(index, axis.variable) == 1)
    direction.lanes = vector_lanes(load.dtype(), axis.bound());
  return direction;
}

int64_t interleaved_columns(const ProductTile& tile) {
  return std::min<int64_t>(tile.part_columns, 32);
}

/// One operand's way into shared memory.
class Staging {
 public:
  Staging(KernelBuilder& builder, const ProductTile& tile, const Expr& thread,
          const Operand& operand, const Expr& first, int64_t width, const std::string& name)
      : builder_(builder),
        tile_(tile),
        operand_(operand),
        along_depth_(direction_of(operand).along_depth),
        lanes_(direction_of(operand).lanes) {
    // Tensor cores read either layout. Other threads want their rows and columns as vectors.
    depth_is_inner_ = tile.tensor_cores && along_depth_;
    pitch_ = (depth_is_inner_ ? tile.depth : width) + line_padding(tile);
    size_ = pitch_ * (depth_is_inner_ ? width : tile.depth);
    buffer_ = builder.private_scratch(name, tile.operand_type(), size_ * tile.copies());

    const int64_t per_line = (along_depth_ ? tile.depth : width) / lanes_;
    const int64_t vectors = width * tile.depth / lanes_;
    for (int64_t done = 0; done < vectors; done += tile.threads()) {
      const Expr line = floor_div(thread + done, per_line);
      const Expr start = floor_mod(thread + done, per_line) * lanes_;
      Share share{lt(thread + done, vectors), along_depth_ ? line : start,
                  along_depth_ ? start : line};
      // Past the end the last row is read again, which needs no test in the loop.
      const int64_t last = count_points(operand.across) - (along_depth_ ? 1 : lanes_);
      share.source = builder.let("source", minimum(first + share.across, last));
      if (tile.stages == 0)
        share.data = builder.local("fetched", literal(operand.element.dtype(), 0, lanes_));
      shares_.push_back(share);
    }
  }

  /// Starts loading the slice from `first` on into registers.
  void fetch(const Expr& first) const {
    for (const Share& share : shares_) builder_.assign(share.data, vector_of(share, first));
  }

  /// Starts copying that slice into copy number `side`.
  void start_copies(const Expr& first, const Expr& side) const {
    for (const Share& share : shares_) {
      builder_.when(share.exists, [&] {
        builder_.together({Collective::Kind::StartCopy,
                           {},
                           {load_lanes(buffer_, offset(side, share.across, share.depth), lanes_),
                            vector_of(share, first)}});
      });
    }
  }

  /// Writes what was fetched into copy number `side`.
  void commit(const Expr& side) const {
    for (const Share& share : shares_) {
      builder_.when(share.exists, [&] {
        const Expr index = offset(side, share.across, share.depth);
        builder_.store(buffer_,
                       along_depth_ == depth_is_inner_ ? index : index + iota(lanes_) * pitch_,
                       cast(buffer_.dtype(), share.data));
      });
    }
  }

  Expr load_across(const Expr& side, const Expr& across, const Expr& depth, int lanes) const {
    return builder_.let("operand", load_lanes(buffer_, offset(side, across, depth), lanes));
  }

  /// The quarters of a right operand go depth first.
  Expr load_fragment(const Expr& side, const Expr& across, const Expr& depth, const Expr& lane,
                     bool is_right) const {
    const Expr line = floor_mod(lane, 8);
    const Indices quarter = unflatten(floor_div(lane, 8), {2, 2});
    const Expr index =
        offset(side, across + quarter[is_right ? 0 : 1] * 8 + (depth_is_inner_ ? line : 0),
               depth + quarter[is_right ? 1 : 0] * 8 + (depth_is_inner_ ? 0 : line));
    Expr fragment = builder_.local("fragment", literal(DType::Float16, 0, 8));
    builder_.together({depth_is_inner_ ? Collective::Kind::LoadFragment
                                       : Collective::Kind::LoadTransposedFragment,
                       fragment,
                       {load_lanes(buffer_, index, 8)}});
    return fragment;
  }

 private:
  /// A vector that this thread moves in each step.
  struct Share {
    Expr exists;
    /// Within the tile.
    Expr across;
    Expr depth;
    /// Within the operand.
    Expr source;
    Expr data;
  };

  // Of the slice from `first` on. Past the end of the depth it is zero.
  Expr vector_of(const Share& share, const Expr& first) const {
    const Expr depth = first + share.depth;
    Substitution position = position_in(operand_.across, share.source);
    position.merge(position_in(operand_.depth, depth));
    Lanes lanes{index_variable("none", 1), 0, 1};
    if (lanes_ > 1) {
      const Expr& variable = (along_depth_ ? operand_.depth : operand_.across).back().variable;
      lanes = {variable, position.extract(variable).mapped(), lanes_};
    }
    return vectorize(
        guard(share.exists & lt(depth, count_points(operand_.depth)),
              substitute(operand_.element, position), literal(operand_.element.dtype(), 0)),
        lanes);
  }

  Expr offset(const Expr& side, const Expr& across, const Expr& depth) const {
    const Expr& line = depth_is_inner_ ? across : depth;
    Expr within = depth_is_inner_ ? depth : across;
    if (tile_.tensor_cores) {
      const int64_t chunk = chunk_of(DType::Float16);
      const int64_t chunks = pitch_ / chunk;
      const Expr turn = floor_div(floor_mod(line, 8) * std::min<int64_t>(chunks, 8), 8);
      within =
          floor_mod(floor_div(within, chunk) + turn, chunks) * chunk + floor_mod(within, chunk);
    }
    return side * size_ + line * pitch_ + within;
  }

  KernelBuilder& builder_;
  const ProductTile& tile_;
  const Operand& operand_;
  bool along_depth_;
  int lanes_;
  bool depth_is_inner_ = false;
  int64_t pitch_ = 0;
  int64_t size_ = 0;
  Value buffer_;
  std::vector<Share> shares_;
};

/// The sums of a tile, in the registers of the block's threads.
class Sums {
 public:
  virtual ~Sums() = default;
  virtual void add_products(const Staging& left, const Staging& right, const Expr& side) = 0;
  /// With rows and columns counted within the tile.
  virtual void hand_over(const SumsHandler& take) const = 0;
};

/// Each thread has a few runs of rows by a few runs of columns. Its runs lie far apart, so that
/// those of neighbouring threads are adjacent in shared memory and in the result.
class ThreadSums : public Sums {
 public:
  ThreadSums(KernelBuilder& builder, const ProductTile& tile, const Expr& thread)
      : builder_(builder),
        tile_(tile),
        rows_(runs(tile.rows, tile.part_rows, floor_div(thread, tile.columns / tile.part_columns))),
        columns_(runs(tile.columns, tile.part_columns,
                      floor_mod(thread, tile.columns / tile.part_columns))) {
    while (sums_.size() < tile.part_rows * columns_.starts.size()) {
      sums_.push_back(builder.local("sums", literal(tile.type, 0, columns_.length)));
    }
  }

  void add_products(const Staging& left, const Staging& right, const Expr& side) override {
    builder_.loop("k", tile_.depth, [&](const Expr& k) {
      std::vector<Expr> factors;
      for (const Expr& start : columns_.starts)
        factors.push_back(right.load_across(side, start, k, columns_.length));
      auto sum = sums_.begin();
      for (const Expr& start : rows_.starts) {
        const Expr run = left.load_across(side, start, k, rows_.length);
        for (int i = 0; i < rows_.length; ++i) {
          for (const Expr& factor : factors) {
            builder_.assign(*sum, mul_add(some_lanes(run, i, 1), factor, *sum));
            ++sum;
          }
        }
      }
    });
  }

  void hand_over(const SumsHandler& take) const override {
    auto sum = sums_.begin();
    for (const Expr& start : rows_.starts) {
      for (int i = 0; i < rows_.length; ++i) {
        for (const Expr& column : columns_.starts) take(start + i, column, *sum++);
      }
    }
  }

 private:
  struct Runs {
    int length;
    Indices starts;
  };

  Runs runs(int64_t extent, int64_t part, const Expr& number) const {
    Runs result{vector_lanes(tile_.type, part), {}};
    const Expr first = builder_.let("run", number) * result.length;
    for (int64_t start = 0; start < extent; start += extent / part * result.length) {
      result.starts.push_back(first + start);
    }
    return result;
  }

  KernelBuilder& builder_;
  const ProductTile& tile_;
  Runs rows_;
  Runs columns_;
  std::vector<Expr> sums_;
};

/// Each warp has 16x16 fragments. In one, lane 4 * h + 2 * r + i of thread 4 * g + t is the sum at
/// row 8 * r + g and column 8 * h + 2 * t + i.
class WarpSums : public Sums {
 public:
  WarpSums(KernelBuilder& builder, const ProductTile& tile, const Expr& thread)
      : builder_(builder), tile_(tile), lane_(builder.let("lane", floor_mod(thread, kWarp))) {
    const Indices warp = unflatten(floor_div(thread, kWarp),
                                   {tile.rows / tile.part_rows, tile.columns / tile.part_columns});
    row_ = builder.let("warp_row", warp[0]) * tile.part_rows;
    column_ = builder.let("warp_column", warp[1]) * tile.part_columns;
    sums_.resize(tile.part_rows / kFragment);
    for (std::vector<Expr>& row : sums_) {
      while (std::ssize(row) < tile.part_columns / kFragment) {
        row.push_back(builder.local("sums", literal(DType::Float32, 0, 8)));
      }
    }
  }

  void add_products(const Staging& left, const Staging& right, const Expr& side) override {
    builder_.loop("k", tile_.depth / kFragment, [&](const Expr& k) {
      std::vector<Expr> factors;
      for (size_t j = 0; j < sums_[0].size(); ++j) {
        factors.push_back(
            right.load_fragment(side, column_ + j * kFragment, k * kFragment, lane_, true));
      }
      for (size_t i = 0; i < sums_.size(); ++i) {
        const Expr rows =
            left.load_fragment(side, row_ + i * kFragment, k * kFragment, lane_, false);
        for (size_t j = 0; j < factors.size(); ++j) {
          builder_.together({Collective::Kind::MultiplyFragments, sums_[i][j], {rows, factors[j]}});
        }
      }
    });
  }

  void hand_over(const SumsHandler& take) const override {
    // The columns that four neighbouring threads cover with one vector each.
    const int64_t group = tile_.interleaved ? interleaved_columns(tile_) : 8;
    for (int64_t row = 0; row < tile_.part_rows; row += 8) {
      const std::vector<Expr>& fragments = sums_[row / kFragment];
      for (int64_t first = 0; first < tile_.part_columns; first += group) {
        std::vector<int> pattern;
        for (int64_t column = first % kFragment; column < first % kFragment + group; column += 8) {
          const auto lane = static_cast<int>(column / 2 + row % kFragment / 4);
          pattern.insert(pattern.end(), {lane, lane + 1});
        }
        take(row_ + row + floor_div(lane_, 4), column_ + first + floor_mod(lane_, 4) * (group / 4),
             shuffle(fragments[first / kFragment], fragments[(first + group - 1) / kFragment],
                     pattern));
      }
    }
  }

 private:
  KernelBuilder& builder_;
  const ProductTile& tile_;
  Expr lane_;
  Expr row_;
  Expr column_;
  std::vector<std::vector<Expr>> sums_;
};

void emit_fetched_steps(KernelBuilder& builder, const ProductTile& tile,
                        const TilePosition& position, const Staging& a, const Staging& b,
                        Sums& sums) {
  const auto fetch = [&](const Expr& step) {
    for (const Staging* operand : {&a, &b}) operand->fetch(position.depth + step * tile.depth);
  };
  fetch(0);
  builder.loop("step", position.steps, [&](const Expr& step) {
    const Expr side = tile.double_buffer ? builder.let("side", floor_mod(step, 2)) : Expr(0);
    for (const Staging* operand : {&a, &b}) operand->commit(side);
    barrier(builder);
    builder.when(lt(step + 1, position.steps),
                 [&] { fetch(builder.let("next", minimum(step + 1, position.steps - 1))); });
    sums.add_products(a, b, side);
    if (!tile.double_buffer) barrier(builder);
  });
}

// Each step closes one group of copies, even an empty one, so that counting groups counts steps.
void emit_copied_steps(KernelBuilder& builder, const ProductTile& tile,
                       const TilePosition& position, const Staging& a, const Staging& b,
                       Sums& sums) {
  const auto start = [&](const Expr& wanted) {
    builder.when(lt(wanted, position.steps), [&] {
      const Expr step = builder.let("next", minimum(wanted, position.steps - 1));
      const Expr side = builder.let("side", floor_mod(step, tile.stages));
      for (const Staging* operand : {&a, &b})
        operand->start_copies(position.depth + step * tile.depth, side);
    });
    builder.together({Collective::Kind::CloseCopies});
  };
  for (int64_t step = 0; step + 1 < tile.stages; ++step) start(step);
  builder.loop("step", position.steps, [&](const Expr& step) {
    builder.together({Collective::Kind::AwaitCopies, {}, {tile.stages - 2}});
    // It shows this step's copies to all, and frees the last step's for the next.
    barrier(builder);
    start(step + tile.stages - 1);
    sums.add_products(a, b, builder.let("side", floor_mod(step, tile.stages)));
  });
}

}  // namespace

bool can_copy_directly(const Operand& operand) {
  const Expr& element = operand.element;
  const Expr& inner = element.op() == Op::Guard ? element.operand(1) : element;
  return inner.op() == Op::Load && inner.dtype() == DType::Float16 &&
         direction_of(operand).lanes == chunk_of(DType::Float16);
}

int64_t ProductTile::threads() const {
  return rows / part_rows * (columns / part_columns) * (tensor_cores ? kWarp : 1);
}

int64_t ProductTile::shared_bytes() const {
  const auto bytes_for = [&](int64_t width) {
    return round_up((width + line_padding(*this)) * depth * size_of(operand_type()) * copies(), 64);
  };
  return bytes_for(rows) + bytes_for(columns);
}

Expr ProductTile::column_at(const Expr& position) const {
  if (!interleaved) return position;
  const int64_t group = interleaved_columns(*this);
  // Within a group, a position is [fragment][thread of four][one of a pair].
  const Indices digits = unflatten(floor_mod(position, group), {group / 8, 4, 2});
  return floor_div(position, group) * group + digits[1] * (group / 4) + digits[0] * 2 + digits[2];
}

void emit_block_product(KernelBuilder& builder, const ProductTile& tile, const Expr& thread,
                        const Operand& left, const Operand& right, const TilePosition& position,
                        int64_t columns, const SumsHandler& finish) {
  const Staging a(builder, tile, thread, left, position.row, tile.rows, "left");
  const Staging b(builder, tile, thread, right, position.column, tile.columns, "right");
  std::unique_ptr<Sums> sums;
  if (tile.tensor_cores) {
    sums = std::make_unique<WarpSums>(builder, tile, thread);
  } else {
    sums = std::make_unique<ThreadSums>(builder, tile, thread);
  }
  (tile.stages > 0 ? emit_copied_steps : emit_fetched_steps)(builder, tile, position, a, b, *sums);

  sums->hand_over([&](const Expr& tile_row, const Expr& tile_column, const Expr& vector) {
    const Expr row = position.row + tile_row;
    const auto lanes = static_cast<int>(std::gcd<int64_t>(vector.lanes(), columns));
    for (int first = 0; first < vector.lanes(); first += lanes) {
      const Expr column = position.column + tile_column + first;
      builder.when(lt(row, count_points(left.across)) & lt(column, columns),
                   [&] { finish(row, column, some_lanes(vector, first, lanes)); });
    }
  });
}

bool uses_tensor_cores(const Target& target, DType type, DType left, DType right) {
  const bool is_exact = left == DType::Float16 && right == DType::Float16;
  const auto may_round = [](DType operand) {
    return operand == DType::Float32 || operand == DType::Float16;
  };
  return target.gpu->architectures.front() >= 75 && type == DType::Float32 &&
         (is_exact ||
          (target.precision == Precision::Float16 && may_round(left) && may_round(right)));
}

Substitution position_in(const std::vector<Axis>& axes, const Expr& position) {
  return fix_axes(axes, unflatten(position, bounds_of(axes)));
}

}  // namespace ingot::cuda
