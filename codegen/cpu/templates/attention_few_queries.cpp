// Attention as a decoder's step has it. With too few queries to fill the lanes, a work item is one
// query, and the lanes run along the depth and the features. Keys and values are read where they
// lie.

#include <bit>
#include <limits>

#include "codegen/cpu/templates/nest_loops.h"
#include "codegen/cpu/templates/templates.h"
#include "graph/analysis/iteration_space.h"

namespace ingot::cpu {
namespace {

constexpr DType kFloat = DType::Float32;
constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();
// Independent sums that hide the latency of a multiply-add.
constexpr int64_t kSumVectors = 4;

class OneQuery {
 public:
  OneQuery(TemplateContext& context, const Attention& attention)
      : context_(context),
        builder_(context.builder),
        attention_(attention),
        product_(attention.softmax->scores),
        key_(product_.key),
        queries_(builder_.private_scratch("query", kFloat, count_points(product_.depth))),
        scores_(builder_.private_scratch("scores", kFloat, key_.bound())),
        sums_(builder_.private_scratch("sums", kFloat, attention.feature().bound())),
        statistic_(builder_.private_scratch("statistic", kFloat, 1)) {}

  void emit() {
    std::vector<Axis> axes = product_.batch;
    axes.push_back(product_.query);
    builder_.parallel(sizes_of(axes), [&](const Indices& item) {
      position_ = fix_axes(axes, item);
      emit_scores();
      const Expr total = emit_powers();
      emit_weighted_values();
      emit_result(total);
    });
  }

 private:
  Expr here(const Expr& expr) const { return substitute(builder_.lower(expr), position_); }
  Expr score() const { return scores_({key_.index()}); }
  void set_scores(const Expr& value) {
    emit_nest(context_, {{key_}, scores_, key_.index(), value});
  }

  Expr over_scores(Op combiner) {
    emit_nest(context_, {{}, statistic_, 0, reduce(combiner, {key_}, score())});
    return builder_.let("statistic", statistic_({0}));
  }

  void emit_scores() {
    const std::vector<Axis>& depth = product_.depth;
    emit_nest(context_, {depth, queries_, position_in(depth), here(product_.query_factor)});
    set_scores(reduce(Op::Add, depth, queries_({position_in(depth)}) * here(product_.key_factor)));
    set_scores(substitute(here(product_.score), {{product_.product, score()}}));
  }

  // Returns their total.
  Expr emit_powers() {
    const Expr largest = over_scores(Op::Max);
    const Expr shift = builder_.let(
        "shift", select(eq(largest, literal(kFloat, kMinusInfinity)), literal(kFloat, 0), largest));
    set_scores(unary(Op::Exp, score() - shift));
    return over_scores(Op::Add);
  }

  void emit_weighted_values() {
    const Axis& feature = attention_.feature();
    const int lanes = context_.lanes_of(kFloat);
    const Expr value = here(cast(kFloat, attention_.value));
    for_each_piece(
        builder_, "features", feature.extent, kSumVectors * lanes,
        [&](const Expr& first, int64_t count) {
          std::vector<Lanes> parts;
          std::vector<Expr> sums;
          for (int64_t done = 0; done < count; done += parts.back().count) {
            const auto width =
                static_cast<int>(std::min<uint64_t>(lanes, std::bit_floor<uint64_t>(count - done)));
            parts.push_back({feature.variable, first + done, width});
            sums.push_back(builder_.local("sum", literal(kFloat, 0, width)));
          }
          builder_.loop("key", key_.extent, [&](const Expr& key) {
            const Expr power = builder_.let("power", scores_({key}));
            for (size_t i = 0; i < parts.size(); ++i) {
              const Expr row = vectorize(substitute(value, {{key_.variable, key}}), parts[i]);
              builder_.assign(sums[i], mul_add(power, row, sums[i]));
            }
          });
          for (size_t i = 0; i < parts.size(); ++i) builder_.store(sums_, parts[i].first, sums[i]);
        });
  }

  void emit_result(const Expr& total) {
    const Contraction& output = attention_.output;
    const Expr sum = variable("sum", kFloat);
    const Expr result = here(substitute(output.body, {{output.reduction, sum}}));
    const Expr mean = attention_.softmax->mean(sums_({attention_.feature().index()}), total);
    const auto location = builder_.locate(context_.task.outputs()[0], output.output_index);
    emit_nest(context_, {{attention_.feature()},
                         location.buffer,
                         substitute(location.index, position_),
                         substitute(result, {{sum, mean}})});
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  const Attention& attention_;
  const Scores& product_;
  const Axis& key_;
  Value queries_;
  Value scores_;
  Value sums_;
  Value statistic_;
  /// The item's batch and query.
  Substitution position_;
};

}  // namespace

void emit_attention_of_few_queries(TemplateContext& context, const Attention& attention) {
  OneQuery(context, attention).emit();
}

}  // namespace ingot::cpu
