#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/artifact/writer.h"
#include "codegen/object/object_code.h"

namespace ingot {

/// The symbol by which a program names the model `name`. Its kernels' symbols must start with it,
/// so that several models fit in one program. Throws UserError unless `name` is a C identifier.
std::string static_symbol(const std::string& name);

/// By file name: an object file that holds the whole model as the IngotLinkedModel `symbol`, and a
/// header that declares it. `kernels` are the objects of the model's library.
std::map<std::string, std::string> static_files(const std::string& symbol,
                                                const CompiledModel& model,
                                                std::vector<ObjectCode> kernels,
                                                const Target& target);

}  // namespace ingot
