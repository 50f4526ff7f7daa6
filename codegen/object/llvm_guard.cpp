#include "codegen/object/llvm_guard.h"

#include <llvm/Support/CrashRecoveryContext.h>
#include <llvm/Support/ErrorHandling.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <new>
#include <string_view>
#include <utility>

#include "support/error.h"

namespace ingot {
namespace {

struct FatalError {
  bool is_out_of_memory = false;
  /// Of fixed size, since memory may have run out.
  std::array<char, 2048> reason{};
};

/// Where the innermost guard of this thread takes its error.
thread_local FatalError* guarded = nullptr;

void abandon_work(const char* reason, bool is_out_of_memory) {
  llvm::CrashRecoveryContext* recovery = llvm::CrashRecoveryContext::GetCurrent();
  if (guarded == nullptr || recovery == nullptr) {
    // Another part of the program uses LLVM too, and gets what it would without this handler.
    std::fprintf(stderr, "LLVM ERROR: %s\n", reason);
    if (is_out_of_memory) std::abort();
    return;
  }
  guarded->is_out_of_memory = is_out_of_memory;
  std::snprintf(guarded->reason.data(), guarded->reason.size(), "%s", reason);
  recovery->HandleExit(1);
}

void install_handlers() {
  llvm::install_fatal_error_handler(
      [](void*, const char* reason, bool) { abandon_work(reason, false); });
  llvm::install_bad_alloc_error_handler(
      [](void*, const char* reason, bool) { abandon_work(reason, true); });

  // Recovery also turns LLD's exits into returns. Enabling it takes the signals of crashes, which
  // belong to the program, so they are given back.
  constexpr std::array kSignals = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
  std::array<struct sigaction, kSignals.size()> actions{};
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], nullptr, &actions[i]);
  llvm::CrashRecoveryContext::Enable();
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &actions[i], nullptr);
}

}  // namespace

void guard_llvm(const std::function<void()>& work) {
  static std::once_flag installed;
  std::call_once(installed, install_handlers);

  FatalError fatal;
  std::exception_ptr thrown;
  FatalError* outer = std::exchange(guarded, &fatal);
  // LLVM's own frames, which lie between this function and `work`, cannot be unwound through.
  const bool has_finished = llvm::CrashRecoveryContext().RunSafely([&] {
    try {
      work();
    } catch (...) {
      thrown = std::current_exception();
    }
  });
  guarded = outer;

  const std::string_view reason = fatal.reason.data();
  if (fatal.is_out_of_memory) throw std::bad_alloc();
  if (reason.starts_with("IO failure")) {
    refuse("cannot write the library: {}; check TMPDIR and ulimit -f", reason);
  }
  if (!reason.empty() || !has_finished) bug("LLVM failed: {}", reason);
  if (thrown) std::rethrow_exception(thrown);
}

}  // namespace ingot
