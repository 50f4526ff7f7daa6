# The toolchain of the wheel and the tarballs, which run on any Linux with glibc 2.28. Source it
# after setup.sh.
# shellcheck shell=bash

# Debian's static protobuf is not position-independent, and it has no static fmt.
fetch_debian_sources() {
  local folder=$1 package
  shift
  mkdir -p "$folder/apt/lists/partial"
  # shellcheck disable=SC2016
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' \
    'Origin: Debian' 'Identifier: Packages' | sort -u >"$folder/apt/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/apt/sources.list"
    -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt")
  "${apt[@]}" update
  for package in "$@"; do
    (cd "$folder/apt" && "${apt[@]}" source --download-only "$package")
    dpkg-source --no-copy --extract "$folder/apt/${package}_"*.dsc "$folder/$package" >/dev/null
  done
  rm -r "$folder/apt"
}

# Under a name of its own, so that it cannot be taken for the XGBoost of a Python program.
fetch_xgboost() {
  local folder=$1
  .venv/bin/pip install --quiet --disable-pip-version-check --no-deps --target "$folder/wheel" \
    xgboost-cpu==2.1.4
  cp "$folder"/wheel/xgboost_cpu.libs/* "$folder"
  cp "$folder/wheel/xgboost/lib/libxgboost.so" "$folder/libingot_xgboost.so"
  # shellcheck disable=SC2016
  "$toolchain/bin/patchelf" --set-soname libingot_xgboost.so --set-rpath '$ORIGIN' \
    "$folder/libingot_xgboost.so"
  rm -r "$folder/wheel"
}

# Sets `toolchain` to its folder, and makes it unless the user's cache has it.
need_toolchain() {
  local cache=${XDG_CACHE_HOME:-$HOME/.cache}
  toolchain=$cache/ingot-toolchain-$(sha256sum <scripts/lib/toolchain.sh | cut -c1-12)
  [[ ! -f $toolchain/complete ]] || return 0
  command -v micromamba >/dev/null ||
    die "the wheel and the tarballs are built with conda-forge's compilers; install micromamba"
  need_packages dpkg-dev protobuf-compiler
  say "Installing the compilers for glibc 2.28 into $toolchain"
  rm -rf "$toolchain"
  micromamba create --quiet --yes --prefix "$toolchain" --override-channels --channel conda-forge \
    gxx_linux-64=12.4 sysroot_linux-64=2.28 llvmdev=19.1.7 lld=19.1.7 zstd-static zlib patchelf >&2
  fetch_debian_sources "$toolchain/src" protobuf fmtlib
  fetch_xgboost "$toolchain/xgboost"
  mkdir "$toolchain/src/onnx"
  # The importer reads the fields of newer ONNX versions, which the lite runtime cannot list.
  grep -v LITE_RUNTIME /usr/include/onnx/onnx.proto >"$toolchain/src/onnx/onnx.proto"
  protoc --proto_path "$toolchain/src" --cpp_out "$toolchain/src" onnx/onnx.proto
  touch "$toolchain/complete"
}
