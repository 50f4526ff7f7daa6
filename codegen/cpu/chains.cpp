#include "codegen/cpu/chains.h"

#include <algorithm>

#include "codegen/cpu/bands.h"
#include "codegen/cpu/templates/bilinear/algorithms.h"

namespace ingot::cpu {
namespace {

constexpr size_t kMostLinks = 3;
constexpr int64_t kFewestRows = 8;

// Weights from the run would be packed again for each band.
std::optional<Link> chain_link_of(const Task& task, const Target& target) {
  const auto* contraction = std::get_if<Contraction>(&task.structure);
  if (contraction != nullptr && !contraction->weight.source().is_constant()) return std::nullopt;
  return link_of(task, target);
}

class Chainer {
 public:
  Chainer(Program& program, const Target& target, Chooser& arranger)
      : program_(program),
        target_(target),
        readers_(count_readers(program)),
        wants_likely_(arranger.lazy_flag("chains", true)),
        wants_doubtful_(arranger.lazy_flag("doubtful_chains", false)) {}

  void join(std::vector<Instruction>& body) {
    std::vector<Instruction> joined;
    for (size_t i = 0; i < body.size(); ++i) {
      if (std::optional<Task> chain = choose(chains_from(std::span(body).subspan(i)))) {
        i += std::get<Chain>(chain->structure).links.size() - 1;
        joined.push_back({std::move(*chain)});
      } else {
        joined.push_back(std::move(body[i]));
      }
    }
    body = std::move(joined);
  }

 private:
  // Those that start with the first instruction, the longest first.
  std::vector<Task> chains_from(std::span<const Instruction> body) {
    std::vector<Task> chains;
    const auto* first = std::get_if<Task>(&body.front().action);
    for (const Instruction& instruction : body.subspan(1)) {
      const auto* second = std::get_if<Task>(&instruction.action);
      std::optional<Chain> chain = first && second ? extended(*first, *second) : std::nullopt;
      if (!chain) break;
      first = &*chains.insert(chains.begin(), merge_tasks(*first, *second, std::move(*chain)));
    }
    return chains;
  }

  std::optional<Task> choose(const std::vector<Task>& chains) const {
    for (const Task& chain : chains) {
      if (Bands(chain, target_).are_likely_to_pay())
        return wants_likely_() ? std::optional(chain) : std::nullopt;
    }
    for (const Task& chain : chains) {
      if (!Bands(chain, target_).heights().empty() && wants_doubtful_()) return chain;
    }
    return std::nullopt;
  }

  // A chain of one link, if `task` is an anchor. Its bands cut the first long axis of rows.
  std::optional<Chain> as_chain(const Task& task) const {
    if (const auto* chain = std::get_if<Chain>(&task.structure)) return *chain;
    const std::optional<Link> link = chain_link_of(task, target_);
    if (!link) return std::nullopt;
    const Extents& extents = link->output.extents();
    for (int d = extents.size() > 2 ? 1 : 0; d < std::ssize(extents); ++d) {
      if (is_row(link->reduction(), d) && extents[d] >= kFewestRows) return Chain{{*link}, d};
    }
    return std::nullopt;
  }

  std::optional<Chain> extended(const Task& first, const Task& second) {
    const Value& between = first.outputs()[0];
    if (between.count() * size_of(between.dtype()) <= target_.l2_cache_bytes ||
        readers_[between] != 1 || program_.placements.at(between).root != between ||
        !second.strides.contains(between) || second.outputs()[0].rank() != between.rank()) {
      return std::nullopt;
    }
    std::optional<Chain> chain = as_chain(first);
    const std::optional<Link> link = chain_link_of(second, target_);
    if (!chain || !link || chain->links.size() == kMostLinks) return std::nullopt;

    const auto reach = reach_of(second, link->reduction(), between, chain->dimension);
    // Neighbouring bands both compute their halo, which only a first link is cheap enough for.
    const bool may_have_halo = chain->links.size() == 1 && second.is<Window>();
    if (!reach || (reach->last - reach->first >= reach->stride && !may_have_halo))
      return std::nullopt;
    if (chain->dimension > 0 && between.extents()[0] > 1) {
      // A band lies within one sample.
      const auto samples = reach_of(second, link->reduction(), between, 0);
      if (!samples || samples->stride != 1 || samples->first != 0 || samples->last != 0 ||
          link->output.extents()[0] != between.extents()[0] ||
          !is_row(chain->links.back().reduction(), 0)) {
        return std::nullopt;
      }
    }
    chain->links.push_back(*link);
    return chain;
  }

  const Program& program_;
  const Target& target_;
  std::unordered_map<Value, int> readers_;
  std::function<bool()> wants_likely_;
  std::function<bool()> wants_doubtful_;
};

}  // namespace

std::optional<Link> link_of(const Task& task, const Target& target) {
  if (anchor_of(task.structure) == nullptr || !symbols_of(task).empty() || task.decodes_weights ||
      task.has_tied_weights) {
    return std::nullopt;
  }
  const Value& output = task.outputs()[0];
  Extents strides;
  for (const Expr& stride : task.strides.at(output))
    strides.push_back(stride.constant().as_integer());
  const auto* contraction = std::get_if<Contraction>(&task.structure);
  if (contraction == nullptr) return Link{std::get<Window>(task.structure), output, strides};
  // The products of a phase must agree on the shapes of the matrix unit's registers.
  const bool is_narrow =
      size_of(contraction->data.dtype()) < 4 || target.precision == Precision::BFloat16;
  if (is_dilated(*contraction) || (is_narrow && target.plans_for("amx-tile"))) return std::nullopt;
  return Link{*contraction, output, strides};
}

void form_chains(Program& program, const Target& target, Chooser& arranger) {
  Chainer chainer(program, target, arranger);
  for_each_body(program.body, [&](std::vector<Instruction>& body) { chainer.join(body); });
}

}  // namespace ingot::cpu
