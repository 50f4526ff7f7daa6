"""What `cmake --install` gives, used from a prefix that has been moved."""

import re

import onnx
import pytest
from small_models import two_convolutions
from user_project import Project

from harness import BIN, ROOT

MODEL = two_convolutions()


@pytest.fixture
def project(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    return Project(tmp_path)


def test_a_c_project_links_either_runtime(installation, project):
    body = """
        find_package(Ingot 0.1 REQUIRED COMPONENTS runtime)
        foreach(library runtime runtime_static)
          add_executable(${library} run.c)
          target_link_libraries(${library} Ingot::${library})
        endforeach()
    """
    project.build("C", body, f"-DCMAKE_PREFIX_PATH={installation}")
    project(installation / "bin/ingot", "compile", "model.onnx", "-o", "out")
    project.check(MODEL, "build/runtime", "out")
    project.check(MODEL, "build/runtime_static", "out")
    assert f"{installation}/lib/libingot_runtime" in project("ldd", "build/runtime")
    assert "libingot" not in project("ldd", "build/runtime_static")


def test_pkg_config(installation, project):
    project(installation / "bin/ingot", "compile", "model.onnx", "-o", "out")
    libraries = installation / "lib"
    for script in (
        "cc run.c $(pkg-config --cflags --libs ingot-runtime)",
        "cc run.c $(pkg-config --cflags --libs --static ingot-runtime"
        " | sed s/-lingot_runtime/-l:libingot_runtime.a/)",
    ):
        project("sh", "-c", script, PKG_CONFIG_PATH=libraries / "pkgconfig")
        project.check(MODEL, "./a.out", "out", LD_LIBRARY_PATH=libraries)


def test_the_compiler_as_a_library_compiles_tunes_and_refuses(installation, project):
    body = """
        find_package(Ingot REQUIRED COMPONENTS compiler)
        add_executable(builder build.cpp)
        target_link_libraries(builder Ingot::compiler)
        add_executable(run run.cpp)
        target_link_libraries(run Ingot::runtime)
    """
    project.build("CXX", body, f"-DCMAKE_PREFIX_PATH={installation}")
    assert project("build/builder", "model.onnx", "out") == ""
    project.check(MODEL, "build/run", "out")
    # With no PATH, the library must find the worker that came with it.
    assert project("build/builder", "model.onnx", "tuned", "db", PATH="/absent") == "2 trials"
    project.check(MODEL, "build/run", "tuned")
    assert re.match("refused: .*absent.onnx", project("build/builder", "absent.onnx", "out"))


def test_the_command_finds_its_worker_through_a_link(installation, project):
    (project.folder / "link").symlink_to(installation / "bin/ingot")
    tune = ["tune", "model.onnx", "--database=db", "--trials=1", "--threads=1"]
    assert "of which 0 failed" in project("./link", *tune, PATH="/absent")


def test_the_runtime_installs_without_the_compiler(project):
    prefix = project.folder / "prefix"
    for component in ("runtime", "development"):
        project("cmake", "--install", BIN.parent, "--prefix", prefix, "--component", component)
    option = f"-DCMAKE_PREFIX_PATH={prefix}"
    project.configure("C", "find_package(Ingot REQUIRED)", option)
    refusal = project.configure("C", "find_package(Ingot REQUIRED compiler)", option, status=1)
    assert "no component 'compiler'" in " ".join(refusal.split())


def test_the_compilers_insides_stay_private(installation, project):
    exported = project(
        "nm", "-DC", "--defined-only", "-j", installation / "lib/libingot_compiler.so"
    )
    assert sorted(line.split("(")[0] for line in exported.splitlines()) == [
        "ingot::compile",
        "ingot::tune",
    ]
    header = (installation / "include/ingot/compiler.hpp").read_text()
    assert not re.findall(r'#include (".*|<.*[./].*)', header)


def binaries(prefix):
    files = [path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink()]
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def test_nothing_leads_back_to_the_checkout(installation, project):
    for path in [*installation.rglob("*.cmake"), *installation.rglob("*.pc")]:
        assert str(ROOT) not in path.read_text(), path
    for path in binaries(installation):
        for search in re.findall(r"R\w*PATH.*\[(.*)\]", project("readelf", "-d", path)):
            assert all(entry and str(ROOT) not in entry for entry in search.split(":")), path


def test_all_parts_have_one_version(installation, project):
    (version,) = re.findall(r"project\(Ingot VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert project(installation / "bin/ingot", "--version") == f"ingot {version}\n"
    assert f"Version: {version}\n" in (installation / "lib/pkgconfig/ingot-runtime.pc").read_text()
