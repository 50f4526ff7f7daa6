#include "graph/helpers.h"
#include "graph/ir/printer.h"

namespace ingot {
namespace {

/// y = x w, then its negation.
Graph product_graph(const std::string& input_name = "x") {
  GraphBuilder builder;
  const Value x = builder.input(input_name, DType::Float32, {2, 3});
  const Value w = builder.input("w", DType::Float32, {3});
  builder.set_origin("product (MatMul)", "y");
  const Value y = builder.compute({2}, [&](const Indices& i) {
    return reduce(Op::Add, {3}, [&](const Indices& k) { return x({i[0], k[0]}) * w(k); });
  });
  builder.set_origin("", "z");
  return finish(builder, {builder.compute({2}, [&](const Indices& i) { return -y(i); })});
}

Compute& first_compute(Graph& graph) { return std::get<Compute>(graph.body.nodes[0].primitive); }

TEST(Printer, WritesAGraph) {
  EXPECT_EQ(to_string(product_graph()),
            "given x: float32[2x3]\n"
            "given w: float32[3]\n"
            "# product (MatMul)\n"
            "y: float32[2] = for (i0 < 2) reduce_add(k0 < 3: x[i0, k0] * w[k0])\n"
            "z: float32[2] = for (i0 < 2) neg(y[i0])\n"
            "return z\n");
}

TEST(Printer, KeepsPrecedenceAndTellsVariablesApart) {
  const Expr a = variable("a", DType::Float32);
  const Expr other = variable("a", DType::Float32);
  EXPECT_EQ(to_string((a + other) * 2 - (other - a)), "(a + a.1) * 2f - (a.1 - a)");
}

TEST(Printer, CanonicalTextIgnoresNamesOnly) {
  const auto text = [](const Graph& g) { return Printer(Printer::Names::Canonical).text(g.body); };
  EXPECT_EQ(text(product_graph("x")), text(product_graph("other")));
  Graph changed = product_graph();
  first_compute(changed).body = -first_compute(changed).body;
  EXPECT_NE(text(changed), text(product_graph()));
}

TEST(Verifier, RejectsEachBrokenContract) {
  const std::vector<std::function<void(Graph&)>> faults = {
      [](Graph& g) { std::swap(g.body.nodes[0], g.body.nodes[1]); },
      [](Graph& g) { g.body.nodes.push_back(g.body.nodes[1]); },
      [](Graph& g) { g.body.nodes.pop_back(); },
      [](Graph& g) { g.output_names.clear(); },
      [](Graph& g) { first_compute(g).axes[0].extent = 1; },
      [](Graph& g) { first_compute(g).body = variable("unbound", DType::Float32); },
      [](Graph& g) { first_compute(g).body = cast(DType::Int32, first_compute(g).body); },
      [](Graph& g) {
        Compute& compute = first_compute(g);
        compute.body = guard(lt(compute.axes[0].variable, 1), compute.body, 0);
      },
      [](Graph& g) {
        Compute& compute = first_compute(g);
        compute.body = reduce(Op::Max, make_axes("k", {2}), compute.body);
      },
  };
  for (size_t fault = 0; fault < faults.size(); ++fault) {
    Graph graph = product_graph();
    faults[fault](graph);
    EXPECT_THROW(verify(graph), InternalError) << "fault " << fault;
  }
}

TEST(Builder, FoldsNodesThatReadOnlyConstants) {
  GraphBuilder builder;
  const Value table = builder.constant(floats({2, 2}, {1, 2, 3, 4}));
  const Value folded =
      builder.compute({2, 2}, [&](const Indices& i) { return table({i[1], i[0]}) * 10; });
  const Value concatenation = builder.concat({folded, table}, 1);
  ASSERT_TRUE(concatenation.is_constant());
  EXPECT_EQ(concatenation.constant().to_floats(), Numbers({10, 30, 1, 2, 20, 40, 3, 4}));
  EXPECT_TRUE(finish(builder, {concatenation}).body.nodes.empty());
}

TEST(Builder, DoesNotFoldAHugeBroadcast) {
  GraphBuilder builder;
  const Value row = builder.constant(floats({2}, {1, 2}));
  EXPECT_FALSE(
      builder.compute({1 << 24, 2}, [&](const Indices& i) { return row({i[1]}); }).is_constant());
}

TEST(Builder, DoesNotFoldALongReduction) {
  GraphBuilder builder;
  const Value row = builder.constant(Tensor(DType::Float32, {1 << 16}));
  const Value sums = builder.compute(row.shape(), [&](const Indices& i) {
    return reduce(Op::Add, row.shape(), [&](const Indices& k) { return row(i) * row(k); });
  });
  EXPECT_FALSE(sums.is_constant());
}

TEST(Builder, StopsFoldingAConstantThatKeepsDoubling) {
  GraphBuilder builder;
  Value x = builder.constant(Tensor(DType::Float64, {1}));
  while (x.is_constant()) {
    ASSERT_LE(x.count() * size_of(x.dtype()), 512 << 20);
    x = builder.concat({x, x}, 0);
  }
  EXPECT_TRUE(builder.compute({2}, [](const Indices& i) { return i[0]; }).is_constant());
}

TEST(Builder, DropsCopiesAndEmptyResults) {
  GraphBuilder builder;
  const Value x = builder.input("x", DType::Float32, {3, 3});
  EXPECT_TRUE(builder.compute({3, 3}, x) == x);
  EXPECT_FALSE(builder.compute({3, 3}, [&](const Indices& i) { return x({i[1], i[0]}); }) == x);
  EXPECT_TRUE(builder.compute({0, 3}, x).is_constant());
}

TEST(Builder, SharesEqualSizes) {
  GraphBuilder builder;
  const Value n = builder.input("n", DType::Int64, {});
  EXPECT_TRUE(builder.dimension(n({}) + 1, 8) == builder.dimension(1 + n({}), 8));
  EXPECT_FALSE(builder.dimension(n({}), 8) == builder.dimension(n({}) + 1, 8));
  EXPECT_TRUE(builder.dimension(20, 8) == Dim(8));
}

}  // namespace
}  // namespace ingot
