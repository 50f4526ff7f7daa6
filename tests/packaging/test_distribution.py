"""Each way to get Ingot compiles and runs YOLO11n, after the tree that built it has gone."""

import os
import platform
import shutil
import sys
from types import SimpleNamespace

import pytest
from small_models import two_convolutions
from user_project import Project

from harness import BIN, ROOT, Ingot

# One group keeps them on one of pytest's processes, so the packages are made once.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("distribution")]

FIND_PACKAGE = """
    find_package(Ingot REQUIRED COMPONENTS runtime compiler)
    add_executable(builder build.cpp)
    target_link_libraries(builder Ingot::compiler)
    add_executable(run run.cpp)
    target_link_libraries(run Ingot::runtime)
"""
RUN_PY = """
import sys, numpy, ingot
executor = ingot.load(ingot.compile(sys.argv[1], "from-python"))
x = numpy.fromfile("input.bin", "float32").reshape(executor.model.inputs()[0].shape)
executor.run(x)[0].tofile("output.bin")
"""
TUNE_PY = """
import ingot
ingot.tune("yolo11n.onnx", "python.jsonl", trials=4, output="tuned")
assert ingot.verify("yolo11n.onnx", "tuned").passed
"""
# With the compiler and the flags of the checkout's build, ccache has every object already.
CACHED = {"CXX": "c++", "CMAKE_ARGS": "-DINGOT_WARNINGS_AS_ERRORS=ON"}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The working tree as a git repository, what scripts/package makes of it, and a YOLO11n."""
    at = Project(tmp_path_factory.mktemp("release"))
    tree = at.folder / "tree"
    names = at("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tree / name)
    git = ["git", "-C", tree, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    at(*git, "init", "--initial-branch=main")
    at(*git, "add", "--all")
    at(*git, "commit", "--no-gpg-sign", "--message=Snapshot")
    at("git", "clone", "--bare", tree, "ingot.git")
    (tree / ".venv").symlink_to(ROOT / ".venv")
    at(tree / "scripts/package")
    packages = (tree / "build/packages").rename(at.folder / "packages")
    shutil.rmtree(tree)
    at(BIN / "ingot-yolo11n", "yolo11n.onnx")
    return SimpleNamespace(
        url=f"file://{at.folder}/ingot.git", packages=packages, yolo=at.folder / "yolo11n.onnx"
    )


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def check_prefix(project, prefix, yolo):
    project.build("CXX", FIND_PACKAGE, f"-DCMAKE_PREFIX_PATH={prefix}")
    project(prefix / "bin/ingot", "compile", yolo, "-o", "from-command")
    project.check(yolo, "build/run", "from-command")
    kernel = ROOT / "examples/kernels/matmul_64.kernel"
    assert project("build/builder", kernel, "tuned", "db", PATH="/absent") == "2 trials"


def test_the_deb_files(release, project):
    """They are unpacked, not installed, so as to leave this machine alone."""
    depends, contents = {}, {}
    for deb in release.packages.glob("*.deb"):
        name = project("dpkg-deb", "--field", deb, "Package").strip()
        listed = project("dpkg-deb", "--field", deb, "Depends")
        depends[name] = {entry.split()[0] for entry in listed.split(",")}
        paths = project("dpkg-deb", "--vextract", deb, "root").splitlines()
        contents[name] = [path for path in paths if not path.endswith("/")]
    every_path = [path for paths in contents.values() for path in paths]
    assert len(every_path) == len(set(every_path))

    standard = {"libc6", "libgcc-s1", "libstdc++6"}
    assert depends["ingot-runtime"] == depends["ingot-worker"] == standard
    assert depends["ingot-runtime-dev"] == {"ingot-runtime"}
    ours = {"ingot-runtime-dev", "ingot-worker"}
    assert depends["ingot-compiler"] > ours | standard
    check_prefix(project, project.folder / "root/usr", release.yolo)


def test_the_tarballs(release, project):
    project("tar", "xf", *release.packages.glob("ingot-runtime-*.tar.gz"))
    (prefix,) = project.folder.glob("ingot-*")
    assert not list(prefix.rglob("*ompiler*"))
    project("tar", "xf", *release.packages.glob("ingot-compiler-*.tar.gz"))
    check_prefix(project, prefix, release.yolo)


def test_the_wheel_is_small_and_shows_no_other_librarys_symbols(release, project):
    (wheel,) = release.packages.glob("*.whl")
    assert wheel.stat().st_size <= 100e6
    shutil.unpack_archive(wheel, project.folder, "zip")
    native = project.folder / "ingot/native"
    for library in native.glob("lib/libingot_*.so*"):
        exported = project("nm", "--dynamic", "--defined-only", library).splitlines()
        assert exported and not [line for line in exported if "ingot" not in line]
    assert "LLVM" in (native / "share/doc/ingot-bundled/llvm-19-dev.txt").read_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root")
@pytest.mark.parametrize("suite", ["bullseye", "trixie"])
def test_a_bare_system_needs_nothing_installed(release, project, suite):
    root = project.folder / "root"
    project("debootstrap", "--variant=minbase", suite, root)
    for tarball in release.packages.glob("*.tar.gz"):
        project("tar", "xf", tarball, "--strip-components=1", "-C", root / "usr/local")
    shutil.copy(release.yolo, root)

    def inside(command):
        # The tuner's workers load their kernels through /proc.
        wall = ["unshare", "--pid", "--fork", f"--root={root}", "--mount-proc"]
        return project(*wall, "sh", "-ec", command, INGOT_LOCK_FILE="/lock")

    inside("ingot tune yolo11n.onnx --database db --trials 4 -o out; ingot verify yolo11n.onnx out")
    shutil.rmtree(root / "usr/local")

    # Debian 11's own Python is too old.
    create = ["micromamba", "create", "--yes", "--override-channels", "--channel=conda-forge"]
    project(*create, "--prefix", root / "python", "python=3.10", "pip")
    project(root / "python/bin/python", "-m", "pip", "install", *release.packages.glob("*.whl"))
    (root / "run.py").write_text(TUNE_PY)
    inside("/python/bin/python run.py")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip(release, project, source):
    (wheel,) = release.packages.glob(
        f"ingot_compiler-*-py3-none-manylinux_2_28_{platform.machine()}.whl"
    )
    project(sys.executable, "-m", "venv", "env")
    wanted = wheel if source == "wheel" else f"git+{release.url}"
    project("env/bin/pip", "install", "--disable-pip-version-check", wanted, **CACHED)
    project.check(release.yolo, "env/bin/python", "-c", RUN_PY, release.yolo)
    assert "ingot-worker" in project("env/bin/ingot", "doctor", "--runner=env/bin/ingot-worker")

    found = project("env/bin/python", "-c", "import ingot; print(ingot.prefix())")
    prefix = project.folder / found.strip()
    assert prefix.is_relative_to(project.folder)
    assert (prefix.parent / "py.typed").exists()
    check_prefix(project, prefix, release.yolo)


def fetch_runtime(release):
    return f"""
        include(FetchContent)
        FetchContent_Declare(Ingot GIT_REPOSITORY {release.url} GIT_TAG main SOURCE_SUBDIR runtime)
        FetchContent_MakeAvailable(Ingot)
        foreach(library runtime runtime_static)
          add_executable(${{library}} run.cpp)
          target_link_libraries(${{library}} Ingot::${{library}})
        endforeach()
    """


def test_fetch_content_needs_only_a_cpp_compiler(release, project):
    # No library, header or package can be found outside this empty root.
    modes = [f"-DCMAKE_FIND_ROOT_PATH_MODE_{x}=ONLY" for x in ("LIBRARY", "INCLUDE", "PACKAGE")]
    bare = [f"-DCMAKE_FIND_ROOT_PATH={project.folder}/empty", *modes, "-DCMAKE_C_COMPILER=false"]
    project.build("CXX", fetch_runtime(release), *bare)
    project(BIN / "ingot", "compile", release.yolo, "-o", "out")
    project.check(release.yolo, "build/runtime", "out")
    project.check(release.yolo, "build/runtime_static", "out")


def test_fetch_content_for_another_architecture(release, project):
    if not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")):
        pytest.skip("needs g++-aarch64-linux-gnu and qemu-user")
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++"]
    project.build("CXX", fetch_runtime(release), *cross)
    target = "--target=llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76"
    model = two_convolutions()
    compiled = Ingot(project.folder).compile(model, target)
    emulator = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", "/usr/aarch64-linux-gnu"]
    project.check(model, *emulator, "build/runtime", compiled)
