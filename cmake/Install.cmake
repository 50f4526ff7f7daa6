# Installs ingot-worker and the compiler. The runtime installs itself, with the CMake package.
include(GNUInstallDirs)

# Builds only what installing and packaging need.
add_custom_target(installed-files)
add_dependencies(installed-files ingot_runtime ingot_runtime_static ingot_vision_code
                 ingot-worker)

install(TARGETS ingot-worker COMPONENT worker)

# Each component becomes a package, and no two packages may hold one path.
function(ingot_install_licence component package)
  install(FILES ${PROJECT_SOURCE_DIR}/LICENSE RENAME copyright
          DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/${package} COMPONENT ${component})
endfunction()
ingot_install_licence(runtime ingot-runtime)
ingot_install_licence(development ingot-runtime-dev)
ingot_install_licence(worker ingot-worker)

if(NOT INGOT_BUILD_COMPILER)
  return()
endif()

# They keep the way to an LLVM outside the system's folders. Rewriting it at installation would
# leave the built files an empty entry, which searches the working directory.
set_target_properties(ingot ingot_compiler_shared PROPERTIES
                      INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
if(INGOT_TOOLCHAIN)
  set_target_properties(ingot ingot_compiler_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF
                        INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR}/ingot)
endif()

# A wheel cannot hold links, so the name for linkers would be a second copy of the library.
if(SKBUILD)
  set(namelink NAMELINK_SKIP)
endif()
install(TARGETS ingot ingot_compiler_shared EXPORT IngotCompilerTargets
        RUNTIME COMPONENT compiler
        LIBRARY COMPONENT compiler ${namelink}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY compiler/include/ingot TYPE INCLUDE COMPONENT compiler)
install(EXPORT IngotCompilerTargets NAMESPACE Ingot::
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Ingot COMPONENT compiler)
ingot_install_licence(compiler ingot-compiler)
add_dependencies(installed-files ingot ingot_compiler_shared)
