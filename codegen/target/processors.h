#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/target/target.h"

namespace ingot {

// What LLVM knows about processors.

Target::Architecture host_architecture();

/// By any of its usual names, such as "aarch64" or "arm64".
std::optional<Target::Architecture> architecture_named(const std::string& name);

/// Throws UserError unless `triple` is Linux, with its usual ABI, on a supported architecture.
Target::Architecture architecture_of(const std::string& triple);

/// Such as "-mtriple=aarch64-linux-gnu -mcpu=cortex-a76", if any architecture has that processor.
std::optional<std::string> options_for_processor(const std::string& name);

/// Sets `target.features` from `target.cpu` and from `changes`, such as "+avx2,-fma". An empty
/// processor becomes the architecture's baseline, and "native" this machine's. Throws UserError.
void resolve_processor(Target& target, const std::string& changes);

// The *narrow* features work on bytes or on bfloat16. A kernel is given one only if it names one of
// its instructions, and a library requires only those that its kernels were given.
bool is_narrow_feature(const std::string& name);
/// The others, which any kernel may use.
std::vector<std::string> basic_features(const Target& target);
/// `target` with just the narrow features that its processor's name promises.
Target with_usual_narrow_features(Target target);
bool has_bfloat16_products(const Target& target);

/// The changes that turn the processor's own features into the target's.
std::string feature_changes(const Target& target);

}  // namespace ingot
