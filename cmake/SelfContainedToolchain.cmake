# Builds for glibc 2.28 with the folder INGOT_TOOLCHAIN, which scripts/lib/toolchain.sh makes.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES INGOT_TOOLCHAIN)
set(CMAKE_C_COMPILER ${INGOT_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${INGOT_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-g++)

# The toolchain's own headers come first. Debian's supply JSON, DLPack, stb and the like.
set(CMAKE_CXX_FLAGS_INIT "-idirafter /usr/include")

# The C++ library is linked in and hidden. The unwinder stays the system's, since an exception
# must meet one unwinder on its way from a library to a program. The rest of libgcc is linked in.
set(linking "-fuse-ld=lld -static-libstdc++ -Wl,--exclude-libs,ALL -Wl,--gc-sections -pthread")
foreach(kind IN ITEMS EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT ${linking})
endforeach()
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT "-lgcc -ldl -lrt")
