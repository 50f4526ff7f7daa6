#include "codegen/cpu/templates/algorithms/lines.h"

#include <algorithm>
#include <utility>

#include "support/arithmetic.h"

namespace ingot::cpu {

void for_each_line(TemplateContext& context, Indices others, int axis,
                   const std::function<void(const Line&, const Expr& length)>& body) {
  KernelBuilder& builder = context.builder;
  const int64_t grain = context.chooser.choose("grain", {1 << 8, 1 << 16}, 1 << 12);
  const Expr length = std::exchange(others[axis], 1);
  const Expr lines = product_of(others);
  const int64_t per_item = std::max<int64_t>(
      std::min(grain / std::max<int64_t>(typical(length), 1), lines.range().high), 1);
  builder.parallel({ceil_div(lines, per_item)}, [&](const Indices& item) {
    const Expr first = item[0] * per_item;
    builder.loop("line", minimum(lines - first, per_item), [&](const Expr& number) {
      const Indices start = point_at(first + number, others);
      const Line line = [&](const Expr& position) {
        Indices indices = start;
        indices[axis] = position;
        return indices;
      };
      body(line, builder.let("length", length));
    });
  });
}

}  // namespace ingot::cpu
