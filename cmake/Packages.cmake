# CPack: a .deb for each component, and one .tar.gz each for the runtime and the compiler.
set(CPACK_GENERATOR TGZ)
# A Debian package's dependencies are read from this machine's libraries.
find_program(INGOT_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(INGOT_DPKG_SHLIBDEPS AND NOT CMAKE_CROSSCOMPILING AND NOT INGOT_TOOLCHAIN)
  list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_NAME ingot)
set(CPACK_PACKAGE_CONTACT "The Ingot project" CACHE STRING "The maintainer of the .deb files")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "ahead-of-time compiler for ONNX models")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PackageGrouping.cmake)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
# CPack's own source archive would take in every build folder; `git archive` makes a better one.
set(CPACK_SOURCE_GENERATOR "")

# Both archives unpack into one folder.
set(CPACK_PACKAGE_FILE_NAME ingot-${PROJECT_VERSION})
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(release ${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_ARCHIVE_RUNNING_FILE_NAME ingot-runtime-${release})
set(CPACK_ARCHIVE_COMPILING_FILE_NAME ingot-compiler-${release})

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME ingot-runtime)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME ingot-runtime-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_WORKER_PACKAGE_NAME ingot-worker)
set(CPACK_DEBIAN_COMPILER_PACKAGE_NAME ingot-compiler)

include(CPack)
cpack_add_component(runtime GROUP running
                    DESCRIPTION "The library that loads and runs compiled models.")
cpack_add_component(development GROUP running DEPENDS runtime
                    DESCRIPTION "The runtime's headers, static library and build system files.")
cpack_add_component(worker GROUP running
                    DESCRIPTION "The program that measures kernels for the tuner.")
if(INGOT_BUILD_COMPILER)
  cpack_add_component(compiler GROUP compiling DEPENDS development worker
                      DESCRIPTION "The ingot command, and the compiler as a library.")
endif()
