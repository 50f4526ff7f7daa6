"""The profile's page, and deploy_graph.json under Netron, in Chromium. Each test that draws leaves
a screenshot in its folder, which pytest's --basetemp names."""

import contextlib
import functools
import http.server
import json
import re
import subprocess
import sys
import threading

import onnx
import pytest
from browser import Browser
from profiled import LOOP_AND_BRANCH, MARKUP, ROOFS, data_of, layers, write_database, write_page

from harness import BIN

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("chromium"))) as started:
        yield started


@pytest.fixture
def yolo(ingot):
    subprocess.run([BIN / "ingot-yolo11n", "yolo11n.onnx"], cwd=ingot.folder, check=True)
    return ingot.compile("yolo11n.onnx")


def show(browser, page):
    browser.open(page.as_uri())
    assert browser.problems == []
    assert browser.requests == [page.as_uri()]
    assert not re.search(
        "NaN|undefined|Infinity", "".join(browser.each("header, section", "node.outerHTML"))
    )
    browser.screenshot(page.with_suffix(".png"))


def test_every_part_of_yolo_is_drawn_within_its_chart(ingot, browser, yolo):
    page = write_page(ingot, yolo)
    data = data_of(page)
    show(browser, page)
    assert len(browser.each("details")) == len(data["kernels"])
    assert len(browser.each("#time rect")) == len(data["steps"])
    assert len(browser.each("#memory rect")) == len(data["memory"]["buffers"])
    assert len(browser.each("#roofline circle")) == sum(k["flop"] > 0 for k in data["kernels"])
    assert len(browser.each("#roofline polyline")) == 2
    shares = [float(text[:-1]) for text in browser.each("summary > :nth-child(5)")]
    assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(100, abs=2)
    centre = "((b) => [b.x + b.width / 2, b.y + b.height / 2])(node.getBBox())"
    height = "node.ownerSVGElement.viewBox.baseVal.height"
    for (x, y), limit in browser.each(".mark", f"[{centre}, {height}]"):
        assert 0 <= x <= 1100 and 0 <= y <= limit
    assert browser.each("#tuning", "node.hidden") == [True]

    visible = functools.partial(browser.each, "details", "node.checkVisibility()")
    assert sum(visible()) == 15
    browser.each("button", "node.click()")
    assert all(visible())


def test_a_search_and_a_click_lead_to_a_kernels_nodes(ingot, browser):
    show(browser, write_page(ingot, ingot.compile(layers()), *ROOFS))
    browser.each("input", "node.focus()")
    browser.call("Input.insertText", text="THIRD")
    assert browser.each("details:not([hidden])", "node.id") == ["kernel-1"]
    browser.each(
        "#memory [data-kernel='0']", "node.dispatchEvent(new Event('click', {bubbles: 1}))"
    )
    browser.wait_for("document.querySelectorAll('.chosen').length == 3")
    (facts,) = browser.each("details[open] dl", "node.innerText")
    assert "first" in facts and "contraction" in facts and "float32[32x24]" in facts


def test_a_kernel_lies_where_its_numbers_put_it_on_the_roofline(ingot, browser):
    compiled = ingot.compile(layers())
    page = write_page(ingot, compiled, *ROOFS)
    # Exactly at the ridge: 100 GFLOP/s, at 10 operations a byte.
    data = data_of(page)
    before = re.search(r'application/json">([^<]*)<', page.read_text())[1]
    data["steps"][0] |= {"flop": 10**6, "bytes": 10**5, "seconds": 1e-5}
    page.write_text(page.read_text().replace(before, json.dumps(data)))
    show(browser, page)
    (dot,) = browser.each(
        "#roofline [data-kernel='0']", "[node.cx, node.cy].map((c) => c.baseVal.value)"
    )
    flat, slope = browser.each("#roofline polyline", "[...node.points].map((p) => [p.x, p.y])")
    assert dot == pytest.approx(flat[0]) and dot == pytest.approx(slope[1])


def test_names_stay_text(ingot, browser):
    compiled = ingot.compile(layers(MARKUP))
    named = compiled.rename(ingot.folder / "<img src=x>")
    show(browser, write_page(ingot, named, *ROOFS))
    assert browser.evaluate("window.ran") is None
    assert browser.each("img") == [] and len(browser.each("script")) == 2
    assert browser.each("h1") == ["<img src=x>"]
    for place in ("header p", "#kernel-0 summary", "#kernel-0 dl", "#memory title"):
        assert any(MARKUP in text for text in browser.each(place)), place


def test_the_tuning_curve(ingot, browser):
    compiled = ingot.compile(layers(), "--threads=1", "--target=llvm")
    show(
        browser, write_page(ingot, compiled, "--database", write_database(ingot, compiled), *ROOFS)
    )
    assert "5 trials (1 failed) took 1 kernel from 4 ms to 3 ms" in browser.each("#tuning p")[0]
    assert len(browser.each("#tuning circle")) == 4
    heights = browser.each("#tuning polyline", "[...node.points].map((p) => p.y)")[0][::2]
    assert heights[0] < heights[1] == heights[3] < heights[2]


IDENTITY = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
same (float[2] x) => (float[2] y) { y = Identity(x) }""")


@pytest.mark.parametrize("model", [IDENTITY, LOOP_AND_BRANCH], ids=["identity", "control"])
def test_odd_models_draw_too(ingot, browser, model):
    (ingot.folder / "empty.jsonl").touch()
    show(browser, write_page(ingot, ingot.compile(model), "--database=empty.jsonl", *ROOFS))
    assert len(browser.each("section > p:first-of-type")) == 4


def install_netron(folder, file):
    """Its web application, set to open `file`. Without a date and a version it is a development
    copy, which neither asks for an update nor sends statistics."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--no-deps", "--target", folder, "netron==9.3.8"], check=True)
    site = folder / "netron"
    (site / file.name).write_bytes(file.read_bytes())
    text, removed = re.subn(
        r'<meta name="(version|date)"[^>]*>', "", (site / "index.html").read_text()
    )
    assert removed == 2
    settings = f'<meta name="version" content="0.0.0"><meta name="file" content="{file.name}">'
    (site / "index.html").write_text(text.replace("<head>", "<head>" + settings))
    return site


@contextlib.contextmanager
def served(site):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def test_netron_draws_the_graph(ingot, browser, yolo):
    file = yolo / "deploy_graph.json"
    with served(install_netron(ingot.folder / "packages", file)) as url:
        # Without this cookie it asks a web service for the country, to decide on a cookie notice.
        browser.call("Network.setCookie", name="consent", value="1", url=url)
        browser.open(url)
        browser.wait_for("document.body.classList.contains('default')")
        browser.screenshot(ingot.folder / "netron.png")
    # It looks for optional files beside the graph.
    assert [problem for problem in browser.problems if "status of 404" not in str(problem)] == []
    assert all(request.startswith((url, "data:", "blob:")) for request in browser.requests)
    nodes = json.loads(file.read_text())["nodes"]
    calls = [node for node in nodes if node["op"] == "tvm_op"]
    assert browser.each(".graph-node .node-item-type text") == ["tvm_op"] * len(calls)
    tips = browser.each(".graph-node .node-item-type title")
    assert sorted(tips) == sorted(node["name"] for node in calls)
    links = sum(
        nodes[source]["op"] == "tvm_op" for node in calls for source, _, _ in node["inputs"]
    )
    assert len(browser.each(".edge-path")) >= links > len(calls)
