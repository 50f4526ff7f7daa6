#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/ir/expr.h"
#include "graph/ir/sizes.h"

namespace ingot {

struct Node;

/// Nodes in an order in which they can run. They may read any value of an enclosing block.
struct Block {
  std::vector<Value> parameters;
  std::vector<Node> nodes;
  std::vector<Value> results;
};

/// output[axes] = body. Maps, views, gathers, reductions, contractions and windows are all this,
/// told apart by the form of `body`. It holds at most one Reduce, which is not inside a Guard.
struct Compute {
  std::vector<Axis> axes;
  Expr body;
};

/// The pieces joined along `axis`. Their other dimensions are the output's.
struct Concat {
  std::vector<Value> pieces;
  int axis = 0;
};

/// A copy of `base` in which, for each point of `axes` in row-major order where `condition` holds,
/// the element at `indices` becomes `update`. Neither is evaluated elsewhere. `update` may use the
/// variable `current`, the element as it stands.
struct Scatter {
  Value base;
  std::vector<Axis> axes;
  Expr condition;
  Indices indices;
  Expr current;
  Expr update;
};

/// The inclusive running combination (Add or Mul) of `input` along `axis`.
struct Scan {
  Value input;
  int axis = 0;
  Op combiner = Op::Add;
};

/// The int64 positions that sort `input` along `axis`; the output's extent there says how many of
/// the first are wanted. Equal elements keep their order, and NaN is the largest.
struct ArgSort {
  Value input;
  int axis = 0;
  bool descending = false;
};

/// Greedy selection per batch and class: takes boxes with a score above `score_threshold`, best
/// first and the earlier of equals first, dropping each whose intersection over union with a taken
/// one is above `iou_threshold`, up to `max_per_class`.
/// Outputs: the count (int64 scalar), then int64 [count, 3] rows of batch, class and box.
struct NonMaxSuppression {
  Value boxes;            // float32 [batch, box, 4]: two lower coordinates, then the two upper.
  Value scores;           // float32 [batch, class, box]
  Value max_per_class;    // int64 scalar
  Value iou_threshold;    // float32 scalar
  Value score_threshold;  // float32 scalar
};

/// Runs one of two blocks without parameters. Output i is result i of that block; all three have
/// the same type and shape, whose symbols are from outside.
struct If {
  Value condition;  // bool scalar
  Block then_block;
  Block else_block;
};

/// Runs `body` while fewer than `trip_count` iterations are done and the condition holds.
/// Body parameters: the iteration's number (int64 scalar), then the carried values.
/// Body results: the next condition, the next carried values, then values to stack.
/// Outputs: the number of iterations done, the last carried values, then each stacked value with
/// a new first dimension. Carried values keep their type and shape, and stacked ones are static.
/// The run fails if it would take more than `max_iterations`, which is the bound of that new
/// dimension.
struct Loop {
  Value trip_count;  // int64 scalar
  Value condition;   // bool scalar
  std::vector<Value> initial;
  int64_t max_iterations = 0;
  Block body;
};

/// Fails the run with `message` unless `condition`, a bool scalar, holds. Later nodes may rely on
/// that, so it is never dead. Its output is a bool scalar that nothing reads.
struct Require {
  Value condition;
  std::string message;
};

using Primitive =
    std::variant<Compute, Concat, Scatter, Scan, ArgSort, NonMaxSuppression, If, Loop, Require>;

struct Node {
  Primitive primitive;
  std::vector<Value> outputs;
  /// The model's nodes that this one stands for, such as "/model.0/conv/Conv (Conv)".
  std::vector<std::string> origins;

  const Value& output() const { return outputs.front(); }
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&primitive);
  }
};

/// A model whose inputs' sizes are constants or have ranges. Its inputs are the body's parameters
/// and its outputs are the body's results, which may be inputs, constants or repeats of each other.
struct Graph {
  Block body;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::map<std::string, std::string> metadata;
  /// For a model that draws random numbers: a uint64 scalar that differs from run to run.
  Value seed;
};

/// Each distinct value that `node` reads, in order of first use: size symbols, constants and what
/// its blocks read from outside too.
std::vector<Value> inputs_of(const Node& node);

/// The symbols in the expressions of `node`, and in the shapes of what it reads and gives, apart
/// from its blocks.
std::vector<Expr> symbols_of(const Node& node);

/// The blocks that `node` owns.
std::vector<const Block*> blocks_of(const Node& node);
std::vector<Block*> blocks_of(Node& node);

/// `node`, reading `replace(value)` in place of each value, in its blocks too. A replacement has
/// the same type and shape.
Node replace_inputs(Node node, const std::function<Value(const Value&)>& replace);

/// Throws InternalError unless `graph` keeps the contracts in this file.
void verify(const Graph& graph);

}  // namespace ingot
