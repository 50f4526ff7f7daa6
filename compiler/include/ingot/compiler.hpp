// The compiler as a library. This header shows none of its insides.
//
// Functions throw std::runtime_error when their input is at fault, with a message that names the
// cause and the remedy, and std::logic_error on a bug in Ingot.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace ingot {

/// How an image input takes a camera's frames: as uint8, with the channels last. The model gets
/// (byte * scale - mean) / std.
struct ImageInput {
  /// The bytes of a pixel: "rgb", "bgr", "rgba", "bgra" or "gray". Or a video format: "nv12",
  /// "i420" or "yuyv". Or the whole text of --image-input, which then sets every field.
  std::string frame = "rgb";
  /// The model's channels: "rgb", "bgr" or "gray". Empty means "rgb", or "gray" for one channel.
  std::string model;
  double scale = 1.0 / 255;
  /// None, one for all channels, or one for each in the model's order.
  std::vector<double> mean;
  std::vector<double> std;
  /// The model's own layout: "nchw" or "nhwc". Empty leaves it to the input's shape.
  std::string layout;
  /// The frame's size in pixels, if it is not the model's.
  int64_t width = 0;
  int64_t height = 0;
  /// The bytes from one row to the next, if rows are padded.
  int64_t stride = 0;
  /// How a frame of another size becomes the model's: "letterbox", "stretch" or "crop".
  std::string fit = "letterbox";
  /// The byte that a letterbox's bars have.
  int64_t fill = 114;
  /// For video formats: "bt601" or "bt709", with "-full" after it if luma spans 0 to 255.
  std::string colors = "bt601";
};

/// The sizes low, low + step and so on, up to high.
struct SizeRange {
  int64_t low = 0;
  int64_t high = 0;
  int64_t step = 1;
};

/// An ONNX or .kernel file, and what is fixed of its inputs.
struct ModelSource {
  std::string path;
  /// By input. Lists of several shapes go in step, so they must have one length.
  std::map<std::string, std::vector<std::vector<int64_t>>> input_shapes;
  /// By the name of a free dimension. Each combination of values is compiled.
  std::map<std::string, std::vector<int64_t>> dims;
  /// By input, the .npy or .pb file whose content it becomes as a constant.
  std::map<std::string, std::string> bound_inputs;
  /// By input; the model's only image needs no name. `input_shapes` stay in the model's layout.
  std::map<std::string, ImageInput> image_inputs;
  /// As `dims`, and after any sizes there: one plan serves all of the range.
  std::map<std::string, SizeRange> dim_ranges;
  /// As `input_shapes`, and after any shapes there. A fixed dimension has equal ends.
  std::map<std::string, std::vector<std::vector<SizeRange>>> input_ranges;
  /// The size that schedules are chosen and tuned for, by a range's name or as "INPUT[AXIS]".
  std::map<std::string, int64_t> typical;
  /// Bounds for sizes and loop counts that come from data: by the name of a tensor or, under the
  /// empty name, for all that the model does not bound.
  std::map<std::string, int64_t> max_sizes;
  /// By output, the input that it becomes in the next run. The executor keeps these, and neither is
  /// a port. One `*` on each side stands for the same text.
  std::map<std::string, std::string> states;
};

/// Hears about long work, one call at a time but from any thread.
class Reporter {
 public:
  virtual ~Reporter() = default;
  /// `total` is 0 where the amount of work is unknown.
  virtual void progress(const std::string& /*activity*/, size_t /*done*/, size_t /*total*/) {}
  /// Something that the user should know.
  virtual void note(const std::string& /*text*/) {}
};

struct CompileOptions {
  std::string target = "native";
  /// The thread count that schedules are chosen for. 0 leaves it to the target.
  int threads = 0;
  /// The file that tune() writes, and compile() takes schedules from.
  std::string database;
  /// Stages to write as text beside the three files: "graph", "loops", "llvm", "asm", "cuda".
  std::set<std::string> emit;
  /// Whether to allow algorithms that round differently from the definition, such as Winograd's.
  /// False is the same as "none" in `which_fast_algorithms`.
  bool fast_algorithms = true;
  /// How many times their size a kernel's weights may grow by a transform.
  double max_weight_growth = std::numeric_limits<double>::infinity();
  /// "fp32", "int8" or "bf16" for a CPU, or "fp16" for a GPU. Empty leaves it to the target.
  std::string precision;
  /// With NAME here, NAME_model.o and NAME_model.h are written too, to link into a program.
  std::string static_name;
  /// "safe": Winograd's, where its errors cannot change what a result means. "all": Winograd's
  /// everywhere, and Strassen's. Or "none".
  std::string which_fast_algorithms = "safe";
  /// "packed" stores weights as kernels read them. "compact" stores each once, no larger than its
  /// source, and packs it while the model loads. Empty means "compact" for a target of several
  /// levels and where packing would widen 16-bit weights, and otherwise "packed".
  std::string weights;
  /// For "int8": a folder of samples (.npy, .npz or photos), or the calibration.json that an
  /// earlier compile wrote. Without it only matrix products are quantised, each row at run time.
  std::string calibrate;
  /// With samples: layers stay float until each output's relative error on them is at most this.
  double max_error = std::numeric_limits<double>::infinity();
};

/// Writes deploy_lib.so, deploy_graph.json and deploy_param.params into `folder`, and for "int8"
/// calibration.json. After a failure the folder is as it was.
void compile(const ModelSource& model, const std::string& folder, const CompileOptions& options,
             Reporter& reporter);

struct TuneOptions {
  /// Bounds on the whole run and on its new trials. 0 is no bound; with neither, it takes 10
  /// minutes.
  double seconds = 0;
  int64_t trials = 0;
  /// If given, the folder to compile the tuned model into.
  std::string output;
  /// Shell commands that each start an ingot-worker. None means this machine's.
  std::vector<std::string> runners;
  /// The numbers of the tasks to tune. None means all.
  std::set<size_t> tasks;
  /// Samples at random, as a yardstick for the guided search.
  bool random_search = false;
  /// 0 means another each time.
  uint64_t seed = 0;
  /// When this turns true, the run soon ends with an error. The database keeps what was done.
  const std::atomic<bool>* interrupt = nullptr;
};

/// What one call of tune() did.
struct TuneSummary {
  int64_t trials = 0;
  int64_t failures = 0;
  /// Of one run of the model, or 0 if it could not be timed. They are of the whole model where a
  /// schedule beat its default, and otherwise sums over its kernels.
  double default_seconds = 0;
  double tuned_seconds = 0;
};

/// Searches for faster schedules, and adds each trial to the options' database.
TuneSummary tune(const ModelSource& model, const CompileOptions& options, const TuneOptions& tuning,
                 Reporter& reporter);

/// The same two, in silence.
inline void compile(const ModelSource& model, const std::string& folder,
                    const CompileOptions& options = {}) {
  Reporter silent;
  compile(model, folder, options, silent);
}
inline TuneSummary tune(const ModelSource& model, const CompileOptions& options,
                        const TuneOptions& tuning = {}) {
  Reporter silent;
  return tune(model, options, tuning, silent);
}

}  // namespace ingot
