#include "graph/ir/value.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>

#include "graph/ir/graph.h"
#include "graph/ir/traverse.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace ingot {
namespace {

uint64_t next_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace

struct Value::Data {
  uint64_t id;
  std::string name;
  DType dtype;
  Shape shape;
  Extents extents;
  bool is_constant;
  mutable Tensor constant;
  std::optional<Compute> recipe;
  Tensor (*evaluate)(const Value&) = nullptr;
  mutable std::once_flag evaluated;
};

Value::Value(std::string name, DType type, Shape shape) {
  Extents extents = bounds_of(shape);
  data_.reset(
      new Data{next_id(), std::move(name), type, std::move(shape), std::move(extents), false});
}

Value::Value(std::string name, Tensor data)
    : data_(new Data{next_id(), std::move(name), data.dtype(), static_shape(data.extents()),
                     data.extents(), true, std::move(data)}) {}

Value::Value(std::string name, Compute recipe, Tensor (*evaluate)(const Value&)) {
  Extents extents;
  for (const Axis& axis : recipe.axes) extents.push_back(axis.bound());
  data_.reset(new Data{next_id(), std::move(name), recipe.body.dtype(), static_shape(extents),
                       extents, true, Tensor(), std::move(recipe), evaluate});
}

uint64_t Value::id() const { return data_ ? data_->id : 0; }
const std::string& Value::name() const { return data_->name; }
DType Value::dtype() const { return data_->dtype; }
const Shape& Value::shape() const { return data_->shape; }
int Value::rank() const { return static_cast<int>(data_->shape.size()); }
const Extents& Value::extents() const { return data_->extents; }
int64_t Value::count() const { return product(data_->extents); }
bool Value::is_constant() const { return data_->is_constant; }

bool Value::is_static() const {
  return std::all_of(shape().begin(), shape().end(), [](const Dim& d) { return d.is_static(); });
}

const Tensor& Value::constant() const {
  INGOT_CHECK(is_constant());
  if (data_->recipe) {
    std::call_once(data_->evaluated, [this] { data_->constant = data_->evaluate(*this); });
  }
  return data_->constant;
}

const Compute* Value::recipe() const { return data_->recipe ? &*data_->recipe : nullptr; }

Expr Value::operator()(std::vector<Expr> indices) const {
  INGOT_CHECK(std::ssize(indices) == rank());
  // A constant may withhold its data, from code that must not depend on it.
  bool is_known = recipe() != nullptr || (is_constant() && constant().bytes().data() != nullptr);
  int64_t position = 0;
  for (int d = 0; d < rank(); ++d) {
    INGOT_CHECK(indices[d].dtype() == DType::Int64 && indices[d].lanes() == 1);
    const int64_t index = indices[d].as_integer().value_or(-1);
    is_known = is_known && index >= 0 && index < extents()[d];
    if (is_known) position = position * extents()[d] + index;
  }
  if (is_known && recipe() != nullptr) {
    Expr element = substitute(recipe()->body, recipe()->axes, indices);
    if (element.op() == Op::Const) return element;
  }
  if (is_known) return Expr(constant().get(position));
  return Expr(
      ExprNode{.op = Op::Load, .dtype = dtype(), .operands = std::move(indices), .source = *this});
}

}  // namespace ingot
