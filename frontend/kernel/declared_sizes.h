#pragma once

#include <map>

#include "frontend/kernel/syntax.h"
#include "frontend/kernel/translation.h"

namespace ingot::kernel_language {

/// The sizes that a file declares, after options such as --dim are applied.
/// It keeps references to `file` and `bindings`.
class DeclaredSizes {
 public:
  DeclaredSizes(const std::string& file, const Bindings& bindings, const std::vector<Line>& lines);

  void add(const SizeDeclaration& declared);

  bool contains(const std::string& name) const { return sizes_.contains(name); }
  bool is_named_by(const Term& term) const {
    return term.kind == Term::Kind::Name && contains(term.token.text);
  }
  Expr extent_of(const std::string& name) const { return sizes_.at(name).dim.extent(); }

  /// Refuses an option for a size that the file does not declare.
  void require_bindings_used() const;
  /// Refuses a ranged size that no input has as a dimension, since a run could not learn it.
  void require_in_inputs(const Graph& graph) const;

 private:
  struct Size {
    Token name;
    Dim dim;
  };

  Dim dim_for(const std::string& name, SizeRange range) const;

  const std::string& file_;
  const Bindings& bindings_;
  std::map<std::string, Size> sizes_;
  /// Those that a compiled model has already.
  std::map<std::string, Dim> compiled_sizes_;
};

}  // namespace ingot::kernel_language
