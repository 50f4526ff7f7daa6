// Errors on which LLVM and LLD would end the process.

#include <unistd.h>

#include <csignal>

#include "codegen/lower_task.h"
#include "codegen/object/object_code.h"
#include "common/helpers.h"
#include "graph/builder/builder.h"
#include "support/error.h"

namespace ingot {
namespace {

/// `feature` goes to LLVM unchecked. The kernel calls the C library, with doubles in registers.
ObjectCode object_with(const std::string& feature) {
  GraphBuilder builder;
  const Value x = builder.input("x", DType::Float64, {3});
  builder.output("y", builder.compute({3}, [&](const Indices& i) { return unary(Op::Sin, x(i)); }));
  Target target = parse_target("llvm -mtriple=x86_64");
  Chooser defaults;
  const Task task = make_task(std::move(builder).finish().body.nodes[0]);
  const Kernel kernel = lower_task(task, target, {}, defaults);
  target.features = {feature};
  return build_object(kernel, "kernel", target);
}

/// Prints what `action` throws, and succeeds if compiling and linking work as before. It exits at
/// once, since a fatal error leaks memory.
[[noreturn]] void survive(const std::function<void()>& action) {
  const std::vector<std::byte> before = link_library({object_with("sse2")});
  for (int i = 0; i < 2; ++i) {
    try {
      action();
    } catch (const InternalError& error) {
      std::fprintf(stderr, "thrown: %s\n", error.what());
    }
  }
  _exit(link_library({object_with("sse2")}) == before ? 0 : 2);
}

TEST(LlvmDeathTest, AFatalErrorIsThrown) {
  EXPECT_EXIT(survive([] { object_with("sse2,-64bit"); }), testing::ExitedWithCode(0),
              "thrown: .*64-bit code requested");
}

TEST(LlvmDeathTest, AnErrorOfTheBackEndIsThrown) {
  EXPECT_EXIT(survive([] { object_with("sse,-sse2"); }), testing::ExitedWithCode(0),
              "thrown: .*SSE2 disabled");
}

TEST(LlvmDeathTest, AFatalErrorOfTheLinkerIsThrown) {
  ObjectCode torn = object_with("sse2");
  torn.object.resize(20);
  EXPECT_EXIT(survive([&] { link_library({torn}); }), testing::ExitedWithCode(0),
              "thrown: linking failed: .*too short");
}

TEST(Llvm, LeavesTheProgramsSignalHandlersAlone) {
  link_library({object_with("sse2")});
  struct sigaction action{};
  sigaction(SIGTRAP, nullptr, &action);
  EXPECT_EQ(action.sa_handler, SIG_DFL);
}

}  // namespace
}  // namespace ingot
