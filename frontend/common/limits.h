#pragma once

#include <cstdint>

// The fuzzer's build lowers this, or it would spend its time filling tables.
#ifndef INGOT_TABLE_BITS
#define INGOT_TABLE_BITS 25
#endif

// Past these a model is refused, before it costs much time or memory. docs/operators.md lists them.
namespace ingot {

constexpr int64_t kNewestOpset = 29;
/// Counts a node each time that a function is inlined or a loop is unrolled.
constexpr int64_t kMaxNodes = 1'000'000;
constexpr int kMaxRank = 12;
/// Of subgraphs and function calls together.
constexpr int kMaxNesting = 32;
constexpr int64_t kMaxElements = int64_t{1} << 36;
/// Of all the sums in one node. It keeps counts of work within int64.
constexpr int64_t kMaxTerms = int64_t{1} << 56;
/// Of a table that the importer writes out itself, such as the weights of a Resize.
constexpr int64_t kMaxTableElements = int64_t{1} << INGOT_TABLE_BITS;
constexpr int64_t kMaxElementsOfAllTables = 4 * kMaxTableElements;
/// Of a list that is walked at compile time: a sequence, or the iterations of an unrolled loop.
constexpr int64_t kMaxListLength = 4096;
/// What a loop may stack when nothing in the model bounds its number of iterations.
constexpr int64_t kMaxStackedIterations = 65'536;
constexpr int64_t kMaxStackedBytes = int64_t{64} << 20;

}  // namespace ingot
