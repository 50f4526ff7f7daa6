// ingot/compiler.hpp as one C function, for ingot/_bridge.py. Requests and events are JSON.
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "ingot/compiler.hpp"
#include "ingot/runtime.h"

namespace ingot {

void from_json(const nlohmann::json& json, SizeRange& range) {
  range = {json.at(0), json.at(1), json.at(2)};
}

namespace {

using Json = nlohmann::json;
using Listener = void (*)(const char* event);

// Python owns the flag, as a C bool.
static_assert(sizeof(std::atomic<bool>) == sizeof(bool) && std::atomic<bool>::is_always_lock_free);

void send(Listener listener, const char* kind, const Json& content) {
  // A message may quote a model's names, which need not be UTF-8.
  listener(
      Json::array({kind, content}).dump(-1, ' ', true, Json::error_handler_t::replace).c_str());
}

class Forwarder : public Reporter {
 public:
  /// Throws at the next report after `interrupt`, if given, has turned true.
  Forwarder(Listener listener, const std::atomic<bool>* interrupt)
      : listener_(listener), interrupt_(interrupt) {}

  void progress(const std::string& activity, size_t done, size_t total) override {
    send(listener_, "progress", Json::array({activity, done, total}));
    if (interrupt_ != nullptr && *interrupt_) throw std::runtime_error("interrupted");
  }
  void note(const std::string& text) override { send(listener_, "note", text); }

 private:
  Listener listener_;
  const std::atomic<bool>* interrupt_;
};

/// Leaves `field` at its default if the request has no value for it.
template <typename T>
void read(const Json& request, const std::string& key, T& field) {
  if (!request.contains(key) || request[key].is_null()) return;
  try {
    request[key].get_to(field);
  } catch (const Json::type_error&) {
    throw std::runtime_error(key + " has the wrong type: " + request[key].dump());
  }
}

ImageInput image_of(const Json& fields) {
  ImageInput image;
  read(fields, "frame", image.frame);
  read(fields, "model", image.model);
  read(fields, "scale", image.scale);
  read(fields, "mean", image.mean);
  read(fields, "std", image.std);
  read(fields, "layout", image.layout);
  read(fields, "width", image.width);
  read(fields, "height", image.height);
  read(fields, "stride", image.stride);
  read(fields, "fit", image.fit);
  read(fields, "fill", image.fill);
  read(fields, "colors", image.colors);
  return image;
}

ModelSource source_of(const Json& request) {
  ModelSource source;
  read(request, "model", source.path);
  read(request, "input_shapes", source.input_shapes);
  read(request, "dims", source.dims);
  read(request, "dim_ranges", source.dim_ranges);
  read(request, "input_ranges", source.input_ranges);
  read(request, "typical", source.typical);
  read(request, "max_size", source.max_sizes);
  read(request, "state", source.states);
  read(request, "bind", source.bound_inputs);
  for (const auto& [name, fields] : request.at("image_input").items()) {
    source.image_inputs[name] = image_of(fields);
  }
  return source;
}

CompileOptions options_of(const Json& request) {
  CompileOptions options;
  read(request, "target", options.target);
  read(request, "threads", options.threads);
  read(request, "database", options.database);
  read(request, "emit", options.emit);
  if (request.value("fast_algorithms", Json()).is_string()) {
    read(request, "fast_algorithms", options.which_fast_algorithms);
  } else {
    read(request, "fast_algorithms", options.fast_algorithms);
  }
  read(request, "weights", options.weights);
  read(request, "max_weight_growth", options.max_weight_growth);
  read(request, "precision", options.precision);
  read(request, "static_name", options.static_name);
  read(request, "calibrate", options.calibrate);
  read(request, "max_error", options.max_error);
  return options;
}

TuneOptions tuning_of(const Json& request) {
  TuneOptions tuning;
  read(request, "seconds", tuning.seconds);
  read(request, "trials", tuning.trials);
  read(request, "output", tuning.output);
  read(request, "runners", tuning.runners);
  read(request, "tasks", tuning.tasks);
  read(request, "random_search", tuning.random_search);
  read(request, "seed", tuning.seed);
  return tuning;
}

Json serve(const Json& request, const std::atomic<bool>* interrupt, Listener listener) {
  if (request.at("call") == "compile") {
    Forwarder reporter(listener, interrupt);
    compile(source_of(request), request.at("output"), options_of(request), reporter);
    return nullptr;
  }
  // The tuner watches the flag itself, and ends in good order.
  Forwarder reporter(listener, nullptr);
  TuneOptions tuning = tuning_of(request);
  tuning.interrupt = interrupt;
  const TuneSummary summary = tune(source_of(request), options_of(request), tuning, reporter);
  return {{"trials", summary.trials},
          {"failures", summary.failures},
          {"default_seconds", summary.default_seconds},
          {"tuned_seconds", summary.tuned_seconds}};
}

}  // namespace

/// Does what `request` asks. The last event is a "result" or an "error".
extern "C" INGOT_API void ingot_python_call(const char* request, const std::atomic<bool>* interrupt,
                                            Listener listener) {
  const auto fail = [&](const char* message, IngotStatus status) {
    send(listener, "error", Json::array({message, status}));
  };
  try {
    send(listener, "result", serve(Json::parse(request), interrupt, listener));
  } catch (const std::runtime_error& error) {
    fail(error.what(), INGOT_ERROR_ARGUMENT);
  } catch (const std::bad_alloc&) {
    fail("out of memory; the model or its shapes are too large for this machine",
         INGOT_ERROR_RESOURCES);
  } catch (const std::exception& error) {
    fail(error.what(), INGOT_ERROR_INTERNAL);
  }
}

}  // namespace ingot
