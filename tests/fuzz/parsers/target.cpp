// The text of --target. Databases find a target by its own spelling, so that must read back.

#include "codegen/target/spelling.h"
#include "entry.h"

namespace ingot {
namespace {

void read_and_spell_target(std::string_view text) {
  // A command line cannot hold a NUL.
  for (const Target& level : parse_levels(std::string(text.substr(0, text.find('\0'))))) {
    const std::string spelling = to_string(level);
    try {
      INGOT_CHECK(to_string(parse_target(spelling)) == spelling);
    } catch (const UserError& error) {
      bug("'{}' does not read back: {}", spelling, error.what());
    }
  }
}

}  // namespace
}  // namespace ingot

INGOT_FUZZ_TARGET(ingot::read_and_spell_target)
