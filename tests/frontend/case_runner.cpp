// Runs many small models in one process for the Python tests, which is far cheaper than starting
// `ingot` twice for each. Requests and replies are lines of tab-separated fields:
//
//   request: ENGINE, MODEL, FOLDER, then feed=FILE or bind=FILE for each input, and
//            "dim NAME LOW HIGH STEP TYPICAL" for each dimension that is compiled as a range
//   reply:   ok, then TYPE:SHAPE for each output, whose bytes are in FOLDER/N.bin
//            refused|failed|bug, then the message: from compiling, from the run, or a fault of ours
//
// ENGINE is "interpreter", "compiled", a GPU target, or "random SEED" for random schedules. After
// that, " direct" leaves out the fast algorithms, " all" allows every one, and " gpu" takes this
// machine's GPU.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <memory>
#include <sstream>

#include "codegen/artifact/writer.h"
#include "compiler/stages.h"
#include "frontend/onnx/importer.h"
#include "graph/interpreter/interpreter.h"
#include "ingot/compiler.hpp"
#include "random_schedules.h"
#include "support/files.h"
#include "tools/session.h"

namespace ingot {
namespace {

struct Input {
  std::string name;
  std::string path;
  Tensor tensor;
  bool is_bound;
};

/// The latest model under random schedules, which is often asked for again with other inputs.
struct Compilation {
  std::string key;
  CompiledModel model;
  std::unique_ptr<RepeatedRuns> runs;
};

class Case {
 public:
  Case(const std::string& request, Compilation& latest) : latest_(latest) {
    std::istringstream fields(request);
    for (std::string* field : {&engine_, &model_, &folder_}) std::getline(fields, *field, '\t');
    for (std::string field; std::getline(fields, field, '\t');) {
      (field.starts_with("dim ") ? ranges_ : arguments_).push_back(field);
    }
  }

  std::string reply() {
    try {
      const OnnxModel model = OnnxModel::open(model_);
      // The importer says best why such a model cannot be given its inputs.
      const std::vector<Declaration> declared = model.summary().inputs;
      if (!std::all_of(declared.begin(), declared.end(), [](auto& input) { return input.dtype; })) {
        model.import();
      }
      for (size_t i = 0; i < std::min(arguments_.size(), declared.size()); ++i) {
        const std::string path = arguments_[i].substr(arguments_[i].find('=') + 1);
        inputs_.push_back(
            {declared.at(i).name, path, read_onnx_tensor(path), arguments_[i].starts_with("bind")});
      }
      if (engine_ != "interpreter") return "ok" + save(run_compiled());
      return "ok" + save(run_interpreted(model));
    } catch (const std::runtime_error& error) {
      return (is_running_ ? "failed\t" : "refused\t") + one_line(error.what());
    } catch (const std::exception& error) {
      return "bug\t" + one_line(error.what());
    }
  }

 private:
  std::vector<Tensor> run_interpreted(const OnnxModel& model) {
    Bindings bindings;
    std::vector<Tensor> fed;
    for (const Input& input : inputs_) {
      bindings.input_shapes[input.name] = {input.tensor.extents()};
      (input.is_bound ? bindings.constants[input.name] : fed.emplace_back()) = input.tensor;
    }
    const Graph graph = model.import(bindings).front();
    is_running_ = true;
    return interpret(graph, fed);
  }

  std::vector<Tensor> run_compiled() {
    ModelSource source = {.path = model_};
    InputFiles files;
    for (const Input& input : inputs_) {
      if (ranges_.empty()) source.input_shapes[input.name] = {input.tensor.extents()};
      if (input.is_bound) {
        source.bound_inputs[input.name] = input.path;
      } else {
        files.emplace_back(input.name, input.path);
      }
    }
    for (const std::string& field : ranges_) {
      std::istringstream words(field.substr(field.find(' ')));
      std::string name;
      SizeRange range;
      int64_t typical = 0;
      words >> name >> range.low >> range.high >> range.step >> typical;
      source.typical[name] = typical;
      source.dim_ranges[name] = range;
    }
    constexpr std::string_view kRandom = "random ";
    Reporter silent;
    if (engine_.starts_with(kRandom)) {
      const uint64_t seed = std::stoull(engine_.substr(kRandom.size()));
      const bool is_gpu = engine_.ends_with(" gpu");
      if (const std::string key = what_is_compiled(); key != latest_.key) {
        const Target target = is_gpu ? target_of({.target = "cuda"}) : random_processor(seed);
        latest_ = {key,
                   compile_at_random(source, target, seed, {.fast_algorithms = fast_algorithms()})};
      }
      write_artifact(latest_.model, folder_);
      is_running_ = true;
      if (!is_gpu && !latest_.runs) latest_.runs = std::make_unique<RepeatedRuns>(folder_, seed);
      if (!is_gpu) return latest_.runs->run(files);
    } else {
      compile(source, folder_, {.target = engine_ == "compiled" ? "native" : engine_, .threads = 1},
              silent);
    }
    is_running_ = true;
    Session session(folder_, 1);
    session.read_inputs(files, silent);
    session.executor().run();
    return session.outputs();
  }

  FastAlgorithms fast_algorithms() const {
    if (engine_.ends_with(" direct")) return FastAlgorithms::None;
    return engine_.ends_with(" all") ? FastAlgorithms::All : FastAlgorithms::Safe;
  }

  std::string what_is_compiled() const {
    std::string key = engine_ + read_file(model_);
    for (const std::string& range : ranges_) key += range;
    if (!ranges_.empty()) return key;
    for (const Input& input : inputs_) {
      key += input.is_bound ? read_file(input.path) : to_string(input.tensor.extents());
    }
    return key;
  }

  std::string save(const std::vector<Tensor>& outputs) const {
    std::string fields;
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::ofstream(folder_ + "/" + std::to_string(i) + ".bin", std::ios::binary)
          .write(outputs[i].data<char>(), std::ssize(outputs[i].bytes()));
      fields +=
          "\t" + std::string(to_string(outputs[i].dtype())) + ":" + to_string(outputs[i].extents());
    }
    return fields;
  }

  static std::string one_line(std::string text) {
    std::replace(text.begin(), text.end(), '\n', '|');
    return text;
  }

  Compilation& latest_;
  std::string engine_;
  std::string model_;
  std::string folder_;
  std::vector<std::string> arguments_;
  std::vector<std::string> ranges_;
  std::vector<Input> inputs_;
  bool is_running_ = false;
};

}  // namespace
}  // namespace ingot

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--manual") {
    std::cout << ingot::operator_manual();
    return 0;
  }
  ingot::Compilation latest;
  for (std::string request; std::getline(std::cin, request);) {
    std::cout << ingot::Case(request, latest).reply() << '\n' << std::flush;
  }
  return 0;
}
