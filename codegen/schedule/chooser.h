#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

namespace ingot {

/// The answers to a template's choices, by name.
using Schedule = std::map<std::string, int64_t>;

/// Such as "tile_rows=6 tile_vectors=2".
std::string to_string(const Schedule& schedule);

/// A decision that a template leaves open.
struct Choice {
  std::string name;
  /// Each of these gives a correct kernel. In ascending order, so neighbours are alike.
  std::vector<int64_t> options;
  /// The analytic default: one of the options.
  int64_t preferred = 0;
};

/// Answers a template's choices and records them. Later choices may depend on earlier answers.
class Chooser {
 public:
  /// Returns one of the choice's options.
  using Policy = std::function<int64_t(const Choice&)>;

  /// Takes every default.
  Chooser() = default;
  explicit Chooser(Policy policy) : policy_(std::move(policy)) {}
  /// Takes `schedule`'s answer where that is still an option, and else the default.
  static Chooser replaying(Schedule schedule);

  /// `preferred` is added to the options. A name is asked at most once.
  int64_t choose(const std::string& name, std::vector<int64_t> options, int64_t preferred);
  bool choose_flag(const std::string& name, bool preferred);
  /// For a pass that may meet the same choice many times, or never: asks at the first call.
  std::function<bool()> lazy_flag(const std::string& name, bool preferred);

  /// What was asked, in order, and what was answered.
  const std::vector<Choice>& choices() const { return choices_; }
  const Schedule& answers() const { return answers_; }

 private:
  Policy policy_;
  std::vector<Choice> choices_;
  Schedule answers_;
};

/// Which algorithms may round differently from the definition's sum of products.
enum class FastAlgorithms : uint8_t {
  None,
  /// Winograd's, where its errors cannot change what a result means.
  Safe,
  /// Winograd's everywhere, and Strassen's within a sample.
  All,
};

/// What the user allows templates to do.
struct AlgorithmLimits {
  FastAlgorithms fast_algorithms = FastAlgorithms::Safe;
  /// How many times their size a kernel's weights may grow by a transform.
  double max_weight_growth = std::numeric_limits<double>::infinity();
};

}  // namespace ingot
