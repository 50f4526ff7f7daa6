find_package(Eigen3 REQUIRED NO_MODULE)
ingot_add_component(graph PUBLIC ingot_support PRIVATE Eigen3::Eigen)

# The interpreter's inner loops decide how long constant folding and `ingot verify` take.
set_source_files_properties(
  interpreter/columns.cpp interpreter/contraction.cpp interpreter/evaluator.cpp
  interpreter/matrix_product.cpp interpreter/strided.cpp
  PROPERTIES COMPILE_OPTIONS "-O2;-DEIGEN_NO_DEBUG")
