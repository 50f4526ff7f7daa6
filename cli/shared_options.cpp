#include "cli/shared_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "codegen/target/spelling.h"
#include "frontend/frames/image_input.h"
#include "support/error.h"
#include "support/files.h"
#include "support/spelling.h"

namespace ingot::cli {
namespace {

/// A name may hold any character, so the value starts after the last '='.
std::pair<std::string, std::string> split_assignment(const std::string& text, const char* example) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) {
    throw UsageError(fmt::format("'{}' lacks a name; write it as in {}", text, example));
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

/// Both a name and a path may hold '=', so the path is the first tail that is a file.
std::pair<std::string, std::string> split_name_and_file(const std::string& text) {
  const size_t first = text.find('=');
  size_t equals = first;
  while (equals != std::string::npos && !file_exists(text.substr(equals + 1))) {
    equals = text.find('=', equals + 1);
  }
  if (equals == std::string::npos && !file_exists(text)) equals = first;
  if (equals == std::string::npos) return {"", text};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

/// Commas or spaces part the items, and a comma may end the list, as in Python's "(3,)". An item
/// that is missing is empty.
std::vector<std::string> split_list(const std::string& text) {
  std::vector<std::string> items;
  for (const std::string& piece : split_text(text, ',')) {
    const size_t before = items.size();
    std::istringstream words(piece);
    for (std::string word; words >> word;) items.push_back(word);
    if (items.size() == before) items.emplace_back();
  }
  if (items.size() > 1 && items.back().empty()) items.pop_back();
  return items;
}

std::vector<int64_t> parse_sizes(const std::vector<std::string>& items, const char* example) {
  std::vector<int64_t> sizes;
  for (const std::string& item : items) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(item.data(), item.data() + item.size(), size);
    if (error != std::errc() || *end != '\0' || size < 0) {
      throw UsageError(fmt::format("'{}' is not a whole number; write it as in {}", item, example));
    }
    sizes.push_back(size);
  }
  return sizes;
}

/// "7", "1..512" or "32..1280:32".
std::vector<SizeRange> parse_ranges(const std::vector<std::string>& items, const char* example) {
  std::vector<SizeRange> ranges;
  for (const std::string& item : items) {
    const size_t dots = item.find("..");
    const size_t colon = item.find(':', dots);
    std::vector<std::string> parts = {item, item, "1"};
    if (dots != std::string::npos) {
      parts = {item.substr(0, dots), item.substr(dots + 2, colon - dots - 2),
               colon != std::string::npos ? item.substr(colon + 1) : "1"};
    }
    const Extents numbers = parse_sizes(parts, example);
    ranges.push_back({numbers[0], numbers[1], numbers[2]});
  }
  return ranges;
}

bool is_fixed(const SizeRange& range) { return range.low == range.high; }

/// Of a shape that must have no range.
Extents fixed_sizes(const std::vector<SizeRange>& shape, const char* example) {
  Extents sizes;
  for (const SizeRange& range : shape) {
    if (!is_fixed(range)) throw UsageError(fmt::format("give one size, as in {}", example));
    sizes.push_back(range.low);
  }
  return sizes;
}

void replace_all(std::string& text, std::string_view part, std::string_view with) {
  for (size_t at = 0; (at = text.find(part)) != std::string::npos;) {
    text.replace(at, part.size(), with);
  }
}

/// "1x3x8x8", "1,3,8,8" and "[1 3 8 8]" are one shape. "1x8,2x8" and "(1,8),(2,8)" are two.
std::vector<std::vector<SizeRange>> parse_shapes(std::string text, const char* example) {
  for (const char* times : {"X", "*", "\u00d7", " x", "x "}) replace_all(text, times, "x");
  for (const char* bracket : {"[", "]", "(", ")", "{", "}"}) replace_all(text, bracket, "|");
  std::vector<std::vector<SizeRange>> shapes;
  for (const std::string& group : split_text(text, '|')) {
    if (group.find_first_not_of(", ") == std::string::npos) continue;
    const std::vector<std::string> items = split_list(group);
    if (group == "scalar") {
      shapes.emplace_back();
    } else if (group.find('x') == std::string::npos) {
      shapes.push_back(parse_ranges(items, example));
    } else {
      for (const auto& item : items) shapes.push_back(parse_ranges(split_text(item, 'x'), example));
    }
  }
  if (shapes.empty()) shapes.emplace_back();
  return shapes;
}

double parse_growth(const std::string& text) {
  char* end = nullptr;
  const double factor = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(factor >= 1)) {
    throw UsageError(
        fmt::format("--max-weight-growth takes a factor of 1 or more, not '{}'", text));
  }
  return factor;
}

double parse_max_error(const std::string& text) {
  char* end = nullptr;
  const double error = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(error > 0)) {
    throw UsageError(fmt::format("--max-error takes a share such as 0.02, not '{}'", text));
  }
  return error;
}

/// "[NAME=]FORMAT[,KEY=VALUE]...".
std::pair<std::string, ImageInput> parse_named_image(const std::string& text) {
  const size_t equals = text.rfind('=', text.find(','));
  const bool is_named = equals != std::string::npos;
  try {
    return {is_named ? text.substr(0, equals) : "",
            parse_image_input(is_named ? text.substr(equals + 1) : text)};
  } catch (const UserError& error) {
    throw UsageError(fmt::format("--image-input: {}", error.what()));
  }
}

}  // namespace

Option bind_option() {
  return {"bind", "NAME=FILE", "turn an input into the constant in a .npy or .pb file", true};
}

Options model_options() {
  return {
      {"input-shape", "NAME=SHAPE",
       "give an input's shape, as 1x3x640x640 or 1..8x3x48x16..2048; several, split by commas, "
       "each get a plan",
       true},
      {"dim", "NAME=SIZES",
       "give a free dimension a range, as height=32..1280:32, or sizes, as batch=1,4,8; each "
       "combination gets a plan",
       true},
      {"typical", "NAME=SIZE",
       "the size in a range, or an input's shape, that schedules are chosen and tuned for", true},
      {"max-size", "[TENSOR=]N",
       "bound the sizes and loop counts that come from data and have no bound", true},
      {"state", "OUTPUT=INPUT",
       "keep an output in the executor as the next run's input, as in "
       "'present.*=past_key_values.*'",
       true},
      bind_option(),
      {"image-input", "[NAME=]FORMAT",
       "make an image take uint8 frames, channels last: rgb, bgr, rgba, bgra, gray, nv12, i420 or "
       "yuyv. Add what differs from "
       ",model=rgb,scale=1/255,mean=0:0:0,std=1:1:1,fit=letterbox,colors=bt601 and any "
       ",size=1920x1080,stride=2048",
       true}};
}

ModelSource read_model_source(const Arguments& arguments) {
  ModelSource source{arguments.operands.front()};
  for (const std::string& text : arguments.all("input-shape")) {
    constexpr const char* kExample = "--input-shape images=1x3x640x640";
    const auto [name, shapes] = split_assignment(text, kExample);
    for (const std::vector<SizeRange>& shape : parse_shapes(shapes, kExample)) {
      // Lists go in step, so what follows a range stays behind it.
      if (std::ranges::all_of(shape, is_fixed) && !source.input_ranges.contains(name)) {
        source.input_shapes[name].push_back(fixed_sizes(shape, kExample));
      } else {
        source.input_ranges[name].push_back(shape);
      }
    }
  }
  for (const std::string& text : arguments.all("dim")) {
    constexpr const char* kExample = "--dim batch=1,4";
    const auto [name, sizes] = split_assignment(text, kExample);
    for (const SizeRange& range : parse_ranges(split_list(sizes), kExample)) {
      if (is_fixed(range)) {
        source.dims[name].push_back(range.low);
      } else if (!source.dim_ranges.emplace(name, range).second) {
        throw UsageError(
            fmt::format("--dim gives '{}' two ranges; give one that covers both", name));
      }
    }
  }
  for (const std::string& text : arguments.all("typical")) {
    constexpr const char* kExample = "--typical height=640";
    const auto [name, given] = split_assignment(text, kExample);
    const Extents sizes = fixed_sizes(parse_shapes(given, kExample).front(), kExample);
    if (sizes.size() == 1) source.typical[name] = sizes[0];
    for (size_t axis = 0; axis < sizes.size() && sizes.size() > 1; ++axis) {
      source.typical[fmt::format("{}[{}]", name, axis)] = sizes[axis];
    }
  }
  for (const std::string& text : arguments.all("state")) {
    const auto [output, input] = split_assignment(text, "--state 'present.*=past_key_values.*'");
    if (!source.states.emplace(output, input).second) {
      throw UsageError(fmt::format("--state names '{}' twice", output));
    }
  }
  for (const std::string& text : arguments.all("max-size")) {
    constexpr const char* kExample = "--max-size 1000";
    const auto [name, size] = text.find('=') == std::string::npos
                                  ? std::pair(std::string(), text)
                                  : split_assignment(text, kExample);
    source.max_sizes[name] = parse_sizes({size}, kExample).front();
  }
  for (const std::string& text : arguments.all("bind")) {
    const auto [name, path] = split_name_and_file(text);
    if (name.empty()) throw UsageError("--bind takes NAME=FILE");
    if (!source.bound_inputs.emplace(name, path).second) {
      throw UsageError(fmt::format("--bind names '{}' twice", name));
    }
  }
  for (const std::string& text : arguments.all("image-input")) {
    if (!source.image_inputs.insert(parse_named_image(text)).second) {
      throw UsageError("--image-input describes one input twice; give each as NAME=FORMAT");
    }
  }
  return source;
}

Options target_options() {
  return {
      {"target", "TARGET",
       "the machine to compile for: native (the default), portable, a tag such as "
       "raspberry-pi/5-aarch64, or as \"llvm -mcpu=x86-64-v3,x86-64-v4\""},
      {"precision", "TYPE", "fp32 (the default), int8 for a CPU, or fp16 for a GPU's tensor cores"},
      {"threads", "N",
       "the thread count that schedules are chosen for; the result runs at any count"}};
}

Options limit_options() {
  return {{"fast-algorithms", "SET",
           "algorithms that round differently: none, safe (the default: Winograd's, where it "
           "cannot change what a result means) or all (Winograd's and Strassen's)"},
          {"no-fast-algorithms", "", "the same as --fast-algorithms none"},
          {"max-weight-growth", "FACTOR",
           "let a transform grow a kernel's weights at most this many times (default: no limit)"}};
}

Options calibration_options() {
  return {{"calibrate", "PATH",
           "for int8: a folder of samples (.npy, .npz or photos), or an earlier calibration.json"},
          {"max-error", "E",
           "keep layers in float until each output's relative error on the samples is at most E"}};
}

Options compile_options() {
  return join(
      {target_options(),
       limit_options(),
       calibration_options(),
       {{"weights", "FORM",
         "packed: as kernels read them; compact: no larger than in the model, and packed on "
         "loading (the default for several levels)"},
        {"emit", "STAGES", "also write these as text: graph, loops, llvm, asm, cuda", true},
        {"static", "NAME", "also write NAME_model.o and NAME_model.h, to link into a program"}}});
}

CompileOptions read_compile_options(const Arguments& arguments) {
  CompileOptions options;
  options.target = arguments.text("target").value_or(options.target);
  options.precision = arguments.text("precision").value_or("");
  options.static_name = arguments.text("static").value_or("");
  options.threads = read_threads(arguments);
  options.database = arguments.text("database").value_or("");
  for (const std::string& list : arguments.all("emit")) {
    for (const std::string& stage : split_list(list)) options.emit.insert(stage);
  }
  options.fast_algorithms = !arguments.has("no-fast-algorithms");
  options.which_fast_algorithms =
      arguments.text("fast-algorithms").value_or(options.fast_algorithms ? "safe" : "none");
  if (!options.fast_algorithms && options.which_fast_algorithms != "none") {
    throw UsageError("--no-fast-algorithms contradicts --fast-algorithms; give one of them");
  }
  options.weights = arguments.text("weights").value_or("");
  if (const auto growth = arguments.text("max-weight-growth")) {
    options.max_weight_growth = parse_growth(*growth);
  }
  options.calibrate = arguments.text("calibrate").value_or("");
  if (const auto error = arguments.text("max-error")) options.max_error = parse_max_error(*error);
  return options;
}

Option runner_option() {
  return {"runner", "COMMAND", "measure through this shell command, which starts ingot-worker",
          true};
}

Option task_option(std::string help) { return {"task", "NUMBERS", std::move(help), true}; }

std::set<size_t> read_task_numbers(const Arguments& arguments) {
  std::set<size_t> numbers;
  for (const std::string& list : arguments.all("task")) {
    for (const int64_t number : parse_sizes(split_list(list), "--task 3,17"))
      numbers.insert(number);
  }
  return numbers;
}

Option level_option() {
  return {"level", "CPU", "which of a library's levels to use (default: the best that runs here)"};
}

Options session_options() {
  return {{"input", "NAME=FILE",
           "an input, from a .npy or .pb file; a model's only input needs no NAME=", true},
          {"threads", "N", "the threads to run on (default: all that this process may use)"},
          level_option()};
}

Session open_session(const Arguments& arguments) {
  return {arguments.operands[0], read_threads(arguments), arguments.text("level").value_or("")};
}

InputFiles read_input_files(const Arguments& arguments) {
  InputFiles files;
  for (const std::string& text : arguments.all("input")) files.push_back(split_name_and_file(text));
  return files;
}

int read_threads(const Arguments& arguments) {
  return static_cast<int>(arguments.integer("threads", 1, kMostThreads).value_or(0));
}

Options shape_options() {
  return {{"dim", "NAME=SIZE", "the size to run a range at (default: its typical one)", true},
          {"input-shape", "NAME=SHAPE", "the same, by an input's whole shape", true}};
}

void read_shapes(Session& session, const Arguments& arguments) {
  std::map<std::string, int64_t> sizes;
  for (const std::string& text : arguments.all("dim")) {
    constexpr const char* kExample = "--dim height=640";
    const auto [name, size] = split_assignment(text, kExample);
    sizes[name] = parse_sizes({size}, kExample).front();
  }
  session.set_sizes(sizes);
  for (const std::string& text : arguments.all("input-shape")) {
    constexpr const char* kExample = "--input-shape images=1x3x640x640";
    const auto [name, shape] = split_assignment(text, kExample);
    session.set_shape(name, fixed_sizes(parse_shapes(shape, kExample).front(), kExample));
  }
}

Options timing_options() {
  return join({session_options(),
               shape_options(),
               {{"runs", "N", "how many runs to time (default: about three seconds' worth)"},
                {"plan", "N", "which compiled set of input shapes to use, counted from 0"},
                {"json", "", "print one JSON object"}}});
}

std::optional<int64_t> read_runs(const Arguments& arguments) {
  return arguments.integer("runs", 1, 100'000'000);
}

void prepare_inputs(Session& session, const Arguments& arguments, Reporter& reporter) {
  session.read_inputs(read_input_files(arguments), reporter);
  read_shapes(session, arguments);
  session.invent_inputs(arguments.integer("plan", 0, 1'000'000));
}

}  // namespace ingot::cli
