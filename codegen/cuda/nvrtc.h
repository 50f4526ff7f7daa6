#pragma once

#include <cstdint>
#include <string>

namespace ingot::cuda {

/// What NVRTC makes of a source for one architecture.
struct Binary {
  std::string cubin;
  std::string ptx;
  /// By ptxas's report: the most that a thread of any entry point needs, and the sum over them.
  int64_t registers = 0;
  int64_t spilled_bytes = 0;
};

/// One loaded NVRTC library. Safe on many threads at once.
class Nvrtc {
 public:
  /// The library that $INGOT_NVRTC names, or else the newest installed one, that compiles for
  /// `first` to `last`. Throws UserError, naming the toolkit to install, if there is none.
  static const Nvrtc& serving(int first, int last);

  /// 13000 for 13.0.
  int version() const { return version_; }
  Binary compile(const std::string& source, int architecture) const;

  /// Takes a handle from dlopen.
  explicit Nvrtc(void* library);
  bool supports(int architecture) const;

 private:
  template <typename... Arguments>
  int call(const char* function, Arguments... arguments) const;
  std::string text_of(void* program, const std::string& part) const;

  void* library_;
  int version_ = 0;
};

}  // namespace ingot::cuda
