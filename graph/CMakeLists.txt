find_package(Eigen3 REQUIRED NO_MODULE)
ingot_add_component(graph PUBLIC ingot_support PRIVATE Eigen3::Eigen)
