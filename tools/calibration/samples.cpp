#include "tools/calibration/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "support/error.h"
#include "support/files.h"
#include "tools/tensor_files/npz.h"
#include "tools/tensor_files/tensors.h"

namespace ingot {
namespace {

bool is_tensor_file(const std::string& path) {
  return path.ends_with(".npy") || path.ends_with(".npz");
}

std::vector<std::string> list_sample_files(const std::string& path) {
  constexpr const char* kRemedy =
      "give --calibrate a folder of .npy, .npz, .jpg or .png files, or a calibration.json";
  if (!is_directory(path) && !file_exists(path)) refuse("there is no {}; {}", path, kRemedy);
  std::vector<std::string> files;
  if (is_directory(path)) {
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
      const bool is_hidden = entry.path().filename().string().starts_with('.');
      if (!is_hidden && !is_directory(entry.path())) files.push_back(entry.path());
    }
    if (error) refuse("cannot read {}: {}", path, error.message());
  } else {
    files = {path};
  }
  std::erase_if(files, [](const auto& file) { return !is_photo(file) && !is_tensor_file(file); });
  if (files.empty()) refuse("{} holds no samples; {}", path, kRemedy);
  std::ranges::sort(files);
  return files;
}

/// Passes each note on only once, however many samples give it.
class DistinctNotes : public Reporter {
 public:
  explicit DistinctNotes(Reporter& reporter) : reporter_(reporter) {}
  void note(const std::string& text) override {
    if (seen_.insert(text).second) reporter_.note(text);
  }

 private:
  Reporter& reporter_;
  std::set<std::string> seen_;
};

bool has_nan(const Tensor& tensor) {
  return is_float(tensor.dtype()) &&
         std::ranges::any_of(tensor.to_floats(), [](double x) { return std::isnan(x); });
}

Inputs read_sample(const std::string& path, const Graph& graph, Reporter& reporter) {
  const std::vector<std::string>& names = graph.input_names;
  std::map<std::string, Tensor> arrays =
      path.ends_with(".npz") ? read_npz(path) : std::map{std::pair(path, read_tensor_file(path))};
  if (arrays.size() == 1 && names.size() == 1) arrays = {{names[0], arrays.begin()->second}};
  Inputs sample;
  for (const std::string& name : names) {
    if (!arrays.contains(name)) {
      refuse("{} has no array named '{}'; save each sample as a .npz file with the arrays '{}'",
             path, name, fmt::join(names, "', '"));
    }
    const DType type = graph.body.parameters[sample.size()].dtype();
    const Tensor& tensor = sample.emplace_back(adapt_input(arrays.at(name), type, name, reporter));
    if (tensor.dtype() != type) {
      refuse("{} holds {} for the input '{}'; save it as {}", path, to_string(tensor.dtype()), name,
             to_string(type));
    }
    if (has_nan(tensor)) refuse("{} has NaN in the input '{}'; leave that sample out", path, name);
  }
  return sample;
}

std::vector<Extents> shapes_of(const Graph& plan) {
  std::vector<Extents> shapes;
  for (const Value& input : plan.body.parameters) shapes.push_back(input.extents());
  return shapes;
}

std::vector<Extents> shapes_of(const Inputs& sample) {
  std::vector<Extents> shapes;
  for (const Tensor& tensor : sample) shapes.push_back(tensor.extents());
  return shapes;
}

// The first dimension, where all inputs have the same one.
std::optional<int64_t> batch_size_of(const std::vector<Extents>& shapes) {
  const auto shares_it = [&](const Extents& shape) {
    return shape.size() > 1 && shape[0] > 0 && shape[0] == shapes[0][0];
  };
  if (shapes.empty() || !std::ranges::all_of(shapes, shares_it)) return std::nullopt;
  return shapes[0][0];
}

std::vector<Extents> without_batch(std::vector<Extents> shapes) {
  for (Extents& shape : shapes) shape.erase(shape.begin());
  return shapes;
}

bool fits(const Inputs& sample, const Graph& plan) {
  const std::vector<Extents> given = shapes_of(sample);
  const std::vector<Extents> wanted = shapes_of(plan);
  if (given == wanted) return true;
  return batch_size_of(wanted) &&
         (given == without_batch(wanted) ||
          (batch_size_of(given) && without_batch(given) == without_batch(wanted)));
}

std::string shapes_text(const std::vector<Extents>& shapes) {
  std::vector<std::string> texts;
  for (const Extents& shape : shapes) texts.push_back(to_string(shape));
  return fmt::format("{}", fmt::join(texts, " and "));
}

// Of those that most samples fit, the one with the largest items and then the smallest batch.
size_t choose_plan(const std::vector<Graph>& plans, const std::vector<Inputs>& samples) {
  const auto merit = [&](const Graph& plan) {
    const int64_t batch = batch_size_of(shapes_of(plan)).value_or(1);
    int64_t elements = 0;
    for (const Value& input : plan.body.parameters) elements += input.count();
    return std::tuple(
        std::ranges::count_if(samples, [&](const Inputs& sample) { return fits(sample, plan); }),
        elements / batch, -batch);
  };
  return std::ranges::max_element(plans, {}, merit) - plans.begin();
}

// Cuts `sample` into items of the `shapes`.
void add_items(const Inputs& sample, const std::vector<Extents>& shapes,
               std::vector<SampleSet::Item>& items) {
  const int64_t item_size = sample.empty() ? 0 : Tensor(DType::Bool, shapes[0]).count();
  const int64_t count = item_size > 0 ? sample[0].count() / item_size : 1;
  for (int64_t i = 0; i < count; ++i) {
    Inputs item;
    for (size_t input = 0; input < sample.size(); ++input) {
      const auto bytes = item.emplace_back(sample[input].dtype(), shapes[input]).bytes();
      std::ranges::copy(sample[input].bytes().subspan(i * bytes.size(), bytes.size()),
                        bytes.begin());
    }
    items.emplace_back(std::move(item));
  }
}

// The samples that are held out are spread evenly, since neighbouring files are often alike.
Samples split(size_t plan, const SampleSet& empty, std::vector<SampleSet::Item> items) {
  constexpr size_t kOneIn = 6;
  constexpr size_t kEnoughHeldOut = 32;
  Samples samples{plan, empty, empty};
  const size_t period = std::min(items.size(), std::max(kOneIn, items.size() / kEnoughHeldOut));
  for (size_t i = 0; i < items.size(); ++i) {
    (i > 0 && i % period == period - 1 ? samples.held_out : samples.fitted)
        .add(std::move(items[i]));
  }
  return samples;
}

}  // namespace

Samples read_samples(const std::string& path, const std::vector<Graph>& plans, Reporter& reporter) {
  DistinctNotes notes(reporter);
  std::vector<SampleSet::Item> items;
  std::vector<Inputs> arrays;
  for (const std::string& file : list_sample_files(path)) {
    if (is_photo(file)) {
      items.emplace_back(file);
      continue;
    }
    const Inputs& sample = arrays.emplace_back(read_sample(file, plans[0], notes));
    if (std::ranges::none_of(plans, [&](const Graph& plan) { return fits(sample, plan); })) {
      refuse(
          "{} has the shape {}, and the model takes {}; resize the sample, or compile for its "
          "shape with --input-shape",
          file, shapes_text(shapes_of(sample)), shapes_text(shapes_of(plans[0])));
    }
  }
  const size_t plan = choose_plan(plans, arrays);
  const std::vector<Extents> shapes = shapes_of(plans[plan]);
  std::optional<PhotoFitter> photos;
  if (!items.empty()) photos.emplace(plans[plan], reporter);
  // The first of an image's three dimensions is no batch.
  const std::optional<int64_t> batch_size =
      photos && shapes[0].size() == 3 ? std::nullopt : batch_size_of(shapes);

  const size_t left_out =
      std::erase_if(arrays, [&](const Inputs& sample) { return !fits(sample, plans[plan]); });
  if (left_out > 0) {
    reporter.note(
        fmt::format("Calibrating at the shape {}; samples of other shapes are left out: {}",
                    shapes_text(shapes), left_out));
  }
  for (const Inputs& sample : arrays)
    add_items(sample, batch_size ? without_batch(shapes) : shapes, items);
  return split(plan, SampleSet(shapes, batch_size.value_or(1), photos), std::move(items));
}

Inputs SampleSet::inputs(size_t run) const {
  Inputs batch;
  const size_t first = run * batch_size_;
  const size_t count = std::min(batch_size_, items_.size() - first);
  for (size_t position = 0; position < batch_size_; ++position) {
    // A last batch that is not full repeats its items.
    const Item& item = items_[first + position % count];
    const auto* photo = std::get_if<std::string>(&item);
    const Inputs parts = photo != nullptr ? Inputs{photos_->read(*photo)} : std::get<Inputs>(item);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (position == 0) batch.emplace_back(parts[i].dtype(), shapes_[i]);
      std::ranges::copy(parts[i].bytes(),
                        batch[i].bytes().subspan(position * parts[i].bytes().size()).begin());
    }
  }
  return batch;
}

}  // namespace ingot
