ingot_add_component(ir PUBLIC ingot_support PRIVATE Eigen3::Eigen)
ingot_add_component(analysis PUBLIC ingot_graph_ir)
ingot_add_component(interpreter PUBLIC ingot_graph_analysis PRIVATE Eigen3::Eigen)
ingot_add_component(builder PUBLIC ingot_graph_interpreter)
ingot_add_component(passes PUBLIC ingot_graph_interpreter)
ingot_add_component(precision PUBLIC ingot_graph_passes)
ingot_add_component(tasks PUBLIC ingot_graph_analysis)
ingot_add_component(. PUBLIC ingot_graph_builder ingot_graph_precision ingot_graph_tasks)

# The interpreter's inner loops decide how long constant folding and `ingot verify` take.
set_source_files_properties(
  interpreter/columns.cpp interpreter/compute.cpp interpreter/contraction.cpp
  interpreter/evaluator.cpp interpreter/matrix_product.cpp interpreter/strided.cpp
  precision/quantizer/weight_rounding.cpp
  PROPERTIES COMPILE_OPTIONS "-O2;-DEIGEN_NO_DEBUG")
