#include "tools/calibration/choices.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/precision/quantizer/weight_rounding.h"
#include "support/parallel.h"
#include "tools/calibration/ranges.h"

// Noise, here, is the variance of a layer's error over that of its sums. Both are estimated as if
// the elements of the data were independent.
namespace ingot {
namespace {

// Scales for each row cost a pass over the data, so fixed ones must be clearly worse, and matter.
constexpr double kLeastGainOfRows = 2;
constexpr double kNegligibleNoise = 0.03 * 0.03;
constexpr double kMostNoise = 0.25 * 0.25;

constexpr const char* kInfiniteWeights = "a weight is infinite or NaN";

/// How the channels of a group reach the sums of one layer.
class LayerModel {
 public:
  LayerModel(const Layer& layer, const GroupMember& data, const std::vector<double>& variances)
      : layer(layer), matrix(layer), gains(variances.size()), data_(data), variances_(variances) {
    if (!is_finite(matrix)) return;
    for_each_weight([&](int64_t, float weight, size_t slot) { gains[slot] += weight * weight; });
    signal_ = std::inner_product(gains.begin(), gains.end(), variances.begin(), 0.0);
    for (double& gain : gains) gain = signal_ > 0 ? gain / signal_ : 0;
  }

  double data_noise(const std::vector<double>& errors) const {
    return std::inner_product(gains.begin(), gains.end(), errors.begin(), 0.0);
  }

  double weight_noise(const std::vector<double>& steps) const {
    if (!(signal_ > 0)) return 0;
    std::vector<double> energies = variances_;
    for (size_t slot = 0; slot < steps.size(); ++slot) energies[slot] /= steps[slot] * steps[slot];
    std::vector<std::pair<double, double>> largest_and_energy(matrix.columns);
    for_each_weight([&](int64_t column, float weight, size_t slot) {
      auto& [largest, energy] = largest_and_energy[column];
      largest = std::max(largest, std::abs(weight) * steps[slot]);
      energy += energies[slot];
    });
    double noise = 0;
    for (const auto& [largest, energy] : largest_and_energy) {
      noise += std::pow(largest / INT8_MAX, 2) / 12 * energy;
    }
    return noise / signal_;
  }

  const Layer& layer;
  WeightMatrix matrix;
  /// The noise from a unit of squared error in each slot.
  std::vector<double> gains;

 private:
  template <typename Visit>
  void for_each_weight(const Visit& visit) const {
    for (int64_t column = 0; column < matrix.columns; ++column) {
      const float* weights = matrix.row(column);
      const int64_t* channels = matrix.channels_of(column);
      for (int64_t k = 0; k < matrix.depth; ++k)
        visit(column, weights[k], data_.slot_of(channels[k]));
    }
  }

  const GroupMember& data_;
  const std::vector<double>& variances_;
  double signal_ = 0;
};

/// Chooses the ranges of one group, and the modes of the layers that read it.
class GroupChooser {
 public:
  GroupChooser(const TensorGroups& groups, size_t group, const Statistics& statistics)
      : groups_(groups), group_(groups.groups[group]), slots_(group_.slot_count) {
    byte_step_ = statistics[0].at(group_.sources[0]).byte_step;
    for (const Value& source : group_.sources) {
      const GroupMember& member = groups.members.at(source);
      for (size_t half = 0; half < statistics.size(); ++half) {
        const TensorStatistics& seen = statistics[half].at(source);
        for (size_t c = 0; c < seen.channels.size(); ++c) {
          slots_[member.slot_of(c)].halves[half].merge(seen.channels[c]);
        }
        if (seen.byte_step != byte_step_) byte_step_.reset();
        row_range_squared_ = std::max(row_range_squared_, seen.row_range_squared);
      }
    }
    for (const Slot& slot : slots_) {
      Distribution all = slot.halves[0];
      all.merge(slot.halves[1]);
      is_measured_ = is_measured_ && all.count > 0 && std::isfinite(all.sum_of_squares);
      means_.push_back(all.mean());
      // A channel that the samples never move may still move, so none counts as nothing.
      variances_.push_back(all.variance() + 1e-3 * all.mean() * all.mean());
    }
  }

  /// `plainly_read` are the members that something else than a layer's sum reads as bytes.
  Choices choose(const std::vector<const Layer*>& readers, const std::vector<Value>& plainly_read) {
    Choices choices;
    if (!is_measured_) {
      for (const Layer* layer : readers) {
        choices.keep_float(*layer, "the samples show no finite range for the data");
      }
      return choices;
    }
    std::vector<LayerModel> models;
    for (const Layer* layer : readers) {
      const auto& model =
          models.emplace_back(*layer, groups_.members.at(layer->data.source()), variances_);
      for (size_t i = 0; i < slots_.size(); ++i) slots_[i].importance += model.gains[i];
    }
    for (const Value& value : plainly_read) weigh_evenly(groups_.members.at(value).slots);

    const auto weight_noise = [&](const std::vector<double>& steps) {
      double noise = 0;
      for (const LayerModel& model : models) noise += model.weight_noise(steps);
      return noise;
    };
    const Grid grid = byte_step_ ? Grid{std::vector<double>(slots_.size(), *byte_step_), 0,
                                        std::vector<double>(slots_.size())}
                                 : choose_grid(slots_, weight_noise);
    for (const Value& source : group_.sources) {
      choices.quantization.tensors[source.name()] = range_of(groups_.members.at(source), grid);
    }
    choose_modes(models, grid, choices);
    return choices;
  }

 private:
  void weigh_evenly(const std::vector<size_t>& slots) {
    double signal = 0;
    for (const size_t slot : slots) signal += variances_[slot];
    for (const size_t slot : slots) slots_[slot].importance += signal > 0 ? 1 / signal : 0;
  }

  TensorRange range_of(const GroupMember& source, const Grid& grid) const {
    const double scale = std::ranges::max(grid.steps);
    TensorRange range{std::max(static_cast<float>(scale), std::numeric_limits<float>::min()),
                      grid.zero_point};
    if (!group_.has_channels) return range;
    for (const size_t slot : source.slots) {
      range.factors.push_back(static_cast<float>(scale / grid.steps[slot]));
      range.means.push_back(static_cast<float>(means_[slot]));
    }
    if (std::ranges::max(range.factors) == 1) range.factors.clear();
    return range;
  }

  void choose_modes(const std::vector<LayerModel>& models, const Grid& grid,
                    Choices& choices) const {
    const std::vector<double> row_errors(slots_.size(),
                                         row_range_squared_ / UINT8_MAX / UINT8_MAX / 12);
    std::vector<double> fixed;
    std::vector<double> by_rows;
    for (const LayerModel& model : models) {
      fixed.push_back(model.data_noise(grid.errors) + model.weight_noise(grid.steps));
      by_rows.push_back(model.layer.row_rank
                            ? model.data_noise(row_errors) +
                                  model.weight_noise(std::vector<double>(slots_.size(), 1))
                            : INFINITY);
    }
    // Once one reader has paid for the rows' scales, the others get them for nothing.
    bool has_rows = false;
    for (size_t i = 0; i < models.size(); ++i) {
      has_rows = has_rows || fixed[i] > std::max(kLeastGainOfRows * by_rows[i], kNegligibleNoise);
    }
    for (size_t i = 0; i < models.size(); ++i) {
      const Layer& layer = models[i].layer;
      const bool takes_rows = has_rows && layer.row_rank;
      if (!is_finite(models[i].matrix)) {
        choices.keep_float(layer, kInfiniteWeights);
      } else if ((takes_rows ? by_rows[i] : fixed[i]) > kMostNoise) {
        choices.keep_float(layer, "eight bits would lose too much of the data");
      } else {
        choices.quantization.layers[layer.output.name()] = {
            takes_rows ? LayerMode::Rows : LayerMode::Static, models[i].matrix.checksum()};
      }
    }
  }

  const TensorGroups& groups_;
  const TensorGroup& group_;
  std::vector<Slot> slots_;
  std::vector<double> means_;
  std::vector<double> variances_;
  std::optional<float> byte_step_;
  double row_range_squared_ = 0;
  bool is_measured_ = true;
};

}  // namespace

void Choices::keep_float(const Layer& layer, std::string reason) {
  quantization.layers[layer.output.name()] = {};
  reasons[layer.output.name()] = std::move(reason);
}

void Choices::scale_rows(const std::vector<Layer>& layers, const std::string& otherwise) {
  for (const Layer& layer : layers) {
    if (quantization.layers.contains(layer.output.name())) continue;
    if (!layer.row_rank) {
      keep_float(layer, otherwise);
    } else if (const WeightMatrix matrix(layer); is_finite(matrix)) {
      quantization.layers[layer.output.name()] = {LayerMode::Rows, matrix.checksum()};
    } else {
      keep_float(layer, kInfiniteWeights);
    }
  }
}

void Choices::scale_inner_rows(const Block& block) {
  scale_rows(find_inner_layers(block), "only matrix products are quantised inside an If or a Loop");
}

Choices choose_from_statistics(const Block& block, const std::vector<Layer>& layers,
                               const TensorGroups& groups, const Statistics& statistics) {
  const size_t count = groups.groups.size();
  std::vector<std::vector<const Layer*>> readers(count);
  std::vector<Value> data_of_node(block.nodes.size());
  for (const Layer& layer : layers) {
    readers[groups.members.at(layer.data.source()).group].push_back(&layer);
    data_of_node[layer.node] = layer.data.source();
  }
  std::vector<std::vector<Value>> plainly_read(count);
  for (size_t i = 0; i < block.nodes.size(); ++i) {
    if (!groups.flow.readers.contains(i) || !groups.members.contains(block.nodes[i].output()))
      continue;
    for (const Value& input : inputs_of(block.nodes[i])) {
      if (input == data_of_node[i] || !groups.members.contains(input)) continue;
      plainly_read[groups.members.at(input).group].push_back(input);
    }
  }

  std::vector<Choices> by_group(count);
  parallel_for_each(count, [&](size_t group) {
    by_group[group] =
        GroupChooser(groups, group, statistics).choose(readers[group], plainly_read[group]);
  });
  Choices all;
  for (Choices& choices : by_group) {
    all.quantization.tensors.merge(choices.quantization.tensors);
    all.quantization.layers.merge(choices.quantization.layers);
    all.reasons.merge(choices.reasons);
  }
  return all;
}

}  // namespace ingot
