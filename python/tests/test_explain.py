"""The page's figures are right, and it works in a real browser."""

import html
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from support import define, refusal, x, xi, xo, y, yi, yo

import kallitype as hl

QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]


def blur():
    image = hl.ImageParam(hl.Int(32), 2, "image")
    across = define("across", (x, y), image[x, y] + image[x + 1, y] + image[x + 2, y])
    return image, across, define("out", (x, y), across[x, y] + across[x, y + 1] + across[x, y + 2])


def text(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).replace("\N{MULTIPLICATION SIGN}", "x").split())


def rows(page):
    """The text of each stage's row and details, by name."""
    return {text(row).split()[0]: text(row) for row in re.findall("<details.*?</details>", page, re.DOTALL)}


@pytest.mark.parametrize(
    "schedule, row",
    [
        (lambda f, out: None, "inlined 30 x 22 2.73x"),
        (lambda f, out: f.compute_root(), "at the root 30 x 22 1.00x"),
        (lambda f, out: f.compute_at(out, y), "at out.y 30 x 22 2.73x 360 B"),
        (lambda f, out: f.store_root().compute_at(out, y), "at out.y , stored at root 30 x 22 1.00x 480 B"),
        (lambda f, out: f.compute_at(out.tile(x, y, xi, yi, 10, 5), x), "at out.x 30 x 22 1.27x 280 B"),
        (lambda f, out: f.compute_at(out.tile(x, y, xi, yi, 64, 64), x), "at out.x 30 x 22 1.00x"),
    ],
)
def test_sizes_and_recomputation(schedule, row):
    image, across, out = blur()
    schedule(across, out)
    found = rows(out.explain([30, 20]))
    assert found["across"].startswith(f"across {row}")
    assert found["image"].startswith("image input 32 x 22")


@pytest.mark.parametrize("tail", ["GuardWithIf", "ShiftInwards"])
def test_counts_are_those_of_a_traced_run(tail, capsys):
    small = define("small", (x, y), x + y)
    middle = define("middle", (x, y), small[x / 2, y / 2] + small[x / 2, y / 2 + 1])
    r = hl.RDom([(0, 5)])
    r.where(r != 1)
    out = define("out", (x, y), middle[x / 2, y / 2] + hl.sum(middle[x / 2, y / 2] * r, "total"))
    out.tile(x, y, xo, yo, xi, yi, 4, 16, getattr(hl.TailStrategy, tail))
    for func in (small, middle):
        func.store_at(out, xo).compute_at(out, yi)
    found = rows(out.explain([5, 37]))
    out.realize([5, 37], hl.Target("host-trace_stores"))
    stores = re.findall(r"^Store (\w+)", capsys.readouterr().out, re.MULTILINE)
    for name in ("small", "middle", "total", "out"):
        number, unit = re.search(r"Points (\S+) (k )?computed", found[name]).groups()
        assert float(number) * (1000 if unit else 1) == pytest.approx(stores.count(name), abs=5 if unit else 0)


def test_the_points_of_a_func_that_calls_itself_are_counted():
    image, total = hl.ImageParam(hl.Int(32), 2, "image"), hl.Func(hl.Int(32), 2, "total")
    total[x, y] = hl.select(x <= 0, 0, total[x - 1, y] + image[x, y])
    assert "Points 600 computed" in rows(total.explain([30, 20]))["total"]


def test_where_the_sizes_come_from():
    image, across, out = blur()
    assert "out int32 1024 x 1024 assumed" in text(out.explain())
    out.set_estimates([(0, 64), (0, 48)])
    assert "out int32 64 x 48 from its estimate" in text(hl.Pipeline(out).explain())
    image.set(hl.Buffer(np.zeros((12, 22), np.int32)))
    out.profile([20, 10])
    assert "out int32 20 x 10 as profiled" in text(out.explain()) and "One run of" in out.explain([20, 10])
    assert "One run of" not in out.explain([20, 9])
    across.compute_root()
    assert "One run of" not in out.explain()
    with refusal("out needs 2 positive sizes"):
        out.explain([5])


@pytest.mark.parametrize(
    "target, code",
    [("arm-64-linux", "ldr"), ("host-cuda", ".entry"), ("host-opencl", "get_group_id"), ("host-vulkan", "@compute")],
)
def test_lowered_stmt_as_html_for_any_target(tmp_path, target, code):
    image, across, out = blur()
    if hl.Target(target).has_gpu_feature():
        across.compute_at(out.gpu_tile(x, y, xi, yi, 8, 8), x).gpu_threads(x, y)
    out.compile_to_lowered_stmt(tmp_path / "out.html", [image], hl.StmtOutputFormat.HTML, hl.Target(target))
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert code in text(page) and "class=warning" not in page


def test_the_autoscheduler_gives_its_reasons():
    pipeline = hl.Pipeline(blur()[2])
    assert "class=reason" not in pipeline.explain()
    pipeline.autoschedule(hl.Target("host"), [512, 512])
    assert pipeline.explain().count("class=reason") == 2


def test_what_has_no_bounds_is_still_explained():
    square, data = define("square", x, x * x), hl.ImageParam(hl.Int(32), 1, "data")
    assert rows(define("out", x, square[data[x]]).explain([8]))["out"].startswith("out output 8 1.00x")
    external = hl.Func("external")
    external.define_extern("no_such_function", [], hl.Int(32), 1)
    assert "Sizes could not be worked out" in define("out", x, external[x]).explain([8])


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[f"--disable-{each}" for each in QUIET])


@pytest.fixture
def tab(browser):
    """A tab in which nothing may be fetched or go wrong."""
    tab, faults = browser.new_page(), []
    for event in ("request", "pageerror", "console"):
        tab.on(event, lambda what: faults.append(what))
    yield tab
    tab.close()
    assert faults == []


def test_in_a_browser_names_stay_text_and_links_work(tab):
    name = "<b id=leak>'\"&amp;</script>"
    odd = define(name, hl.Var(name), hl.Param(hl.Int(32), name, 1)).compute_root()
    out = define("out", x, odd[x]).split(x, x, hl.Var(name), 2)
    out.profile([8])
    tab.set_content(out.explain())
    assert tab.locator("#leak").count() == 0
    for section in ("Loops", "Profile", "Schedule", "Lowered", "Stages"):
        tab.get_by_role("tab", name=section).click()
        expect(tab.get_by_role("tabpanel")).to_contain_text(name)
    tab.locator("g.root").click()
    expect(tab.locator("details[open] .name")).to_have_text(name)
    tab.get_by_role("tab", name="Stages").press("ArrowRight")
    expect(tab.get_by_role("tabpanel")).to_have_attribute("aria-label", "Loops")


def test_in_a_browser_a_hundred_stages_fit_a_phone_in_light_and_dark(tab):
    stages = [define("stage_0", x, x)]
    for index in range(1, 100):
        stages.append(define(f"stage_{index}", x, stages[-1][x + 1] + stages[index // 2][x]).compute_root())
    tab.set_viewport_size({"width": 360, "height": 640})
    tab.set_content(stages[-1].explain([64]))
    boxes = tab.evaluate("[...document.querySelectorAll('g')].map(g => g.getBoundingClientRect().toJSON())")
    assert len(boxes) == 100 and all(a["right"] < b["left"] for a, b in zip(boxes, boxes[1:]))
    tab.get_by_text("Fit to width").click()
    assert tab.locator("svg").bounding_box()["width"] < 360
    for each in tab.get_by_role("tab").all():
        each.click()
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    for scheme, is_light in (("light", True), ("dark", False)):
        tab.emulate_media(color_scheme=scheme)
        colour = tab.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        assert (int(re.search(r"\d+", colour)[0]) > 127) == is_light


def test_in_a_notebook_nothing_leaks(tab):
    frame = blur()[2].explain()._repr_html_()
    tab.set_content(f"<style>h1 {{ color: red !important }}</style><h1>Notebook</h1>{frame}{frame}")
    first, second = tab.frame_locator("iframe").first, tab.frame_locator("iframe").last
    first.get_by_role("tab", name="Assembly").click()
    expect(first.get_by_role("tabpanel")).to_contain_text("kallitype_entry")
    expect(second.get_by_role("tabpanel")).to_have_attribute("aria-label", "Stages")
    expect(first.locator("h1")).not_to_have_css("color", "rgb(255, 0, 0)")
    expect(tab.locator("h1")).to_have_css("font-size", "32px")
    assert tab.evaluate("typeof show") == "undefined"
