#include "codegen/cpu/templates/region.h"

namespace ingot::cpu {

void emit_phase(KernelBuilder& builder, const Region& region) {
  Indices grid = region.rows.true_counts();
  grid.insert(region.columns_outermost ? grid.begin() : grid.end(), region.column_blocks);
  grid.insert(grid.begin(), region.batch.begin(), region.batch.end());
  builder.parallel_blocks(grid, region.overlaps, [&](const Indices& point) {
    const auto after_batch = point.begin() + std::ssize(region.batch);
    Region::Item item{.batch = {point.begin(), after_batch},
                      .row_block = {after_batch, point.end()}};
    const auto column =
        region.columns_outermost ? item.row_block.begin() : item.row_block.end() - 1;
    item.column_block = *column;
    item.row_block.erase(column);
    region.emit(item);
  });
}

}  // namespace ingot::cpu
