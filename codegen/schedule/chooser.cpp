#include "codegen/schedule/chooser.h"

#include <algorithm>

#include "support/error.h"

namespace ingot {

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (const auto& [name, answer] : schedule) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, answer);
  }
  return text;
}

Chooser Chooser::replaying(Schedule schedule) {
  return Chooser([schedule = std::move(schedule)](const Choice& choice) {
    const auto found = schedule.find(choice.name);
    const bool is_valid =
        found != schedule.end() &&
        std::binary_search(choice.options.begin(), choice.options.end(), found->second);
    return is_valid ? found->second : choice.preferred;
  });
}

int64_t Chooser::choose(const std::string& name, std::vector<int64_t> options, int64_t preferred) {
  options.push_back(preferred);
  std::sort(options.begin(), options.end());
  options.erase(std::unique(options.begin(), options.end()), options.end());
  if (options.size() == 1) return preferred;

  const Choice& choice = choices_.emplace_back(Choice{name, std::move(options), preferred});
  const int64_t answer = policy_ ? policy_(choice) : preferred;
  INGOT_CHECK(std::binary_search(choice.options.begin(), choice.options.end(), answer));
  INGOT_CHECK(answers_.emplace(name, answer).second);
  return answer;
}

bool Chooser::choose_flag(const std::string& name, bool preferred) {
  return choose(name, {0, 1}, preferred ? 1 : 0) != 0;
}

std::function<bool()> Chooser::lazy_flag(const std::string& name, bool preferred) {
  return [=, this] {
    return answers_.contains(name) ? answers_.at(name) != 0 : choose_flag(name, preferred);
  };
}

}  // namespace ingot
