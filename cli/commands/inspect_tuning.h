#pragma once

#include "graph/tasks/program.h"
#include "ingot/compiler.hpp"
#include "tuner/database/catalog.h"

// The parts of `ingot inspect` that show what tuning has found.
namespace ingot::cli {

void print_database(const Catalog& catalog);

/// Such as "0.910 after 12 trials", or why the database has nothing for the task.
std::string tuning_text(const TaskGroup& group, const Catalog& catalog,
                        const CompileOptions& options);

/// The task's definition and choices, its best schedules, and the loops of the one in use.
void print_task(const TaskGroup& group, const Catalog& catalog, const CompileOptions& options);

}  // namespace ingot::cli
