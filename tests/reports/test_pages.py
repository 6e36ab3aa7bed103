"""The pages, in headless Chromium."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from playwright.sync_api import sync_playwright
from support import ASTRONAUT, CAT, voc_xml, write

from yolov1 import Detector, explain, load_model
from yolov1.media.pictures import read_picture
from yolov1.nn.assign import Targets
from yolov1.nn.losses import PaperLoss

EVIL = "</script><b>x"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        assert not os.environ.get("CI"), "CI must test the pages"
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Open a file. Any console message, or any request but for the file itself, fails the test."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on(
        "request",
        lambda request: (
            request.url.startswith("data:") or request.is_navigation_request() or faults.append(request.url)
        ),
    )

    def go(path):
        page.goto(Path(path).resolve().as_uri())
        return page

    yield go
    page.close()
    assert faults == []


def rows(page, name):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"#{name} tr:has(td)").all()]


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_cells_numbers_are_the_networks_by_mouse_and_keyboard(visit, cli):
    cli("explain", CAT, "--out", "page.html")
    page, grid = (
        visit("page.html"),
        Detector("classic", engine="onnx").engine.run(read_picture(CAT).stretched(448)[None]).grid[0],
    )

    def shown():
        numbers = [value for row in rows(page, "cell") for value in row[1:]] + page.locator(
            ".classes .value"
        ).all_inner_texts()
        return [float(number) for number in numbers]

    box = page.locator("#overlay").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 5.5 / 7, box["y"] + box["height"] * 1.5 / 7)
    assert shown() == pytest.approx(grid[1, 5], abs=6e-4)
    page.locator("#stage").press("ArrowLeft")
    page.locator("#stage").press("ArrowDown")
    assert shown() == pytest.approx(grid[2, 4], abs=6e-4)
    page.get_by_role("tab", name="Grid").focus()
    for title in ("Where is", "what is it", "All 98 boxes", "Score =", "suppression", "1 detection", "Each cell"):
        page.keyboard.press("ArrowRight")
        assert title in page.inner_text("#title")
        assert_fits_a_phone(page)


@pytest.mark.parametrize("model", ["classic", "small"])
def test_nms_steps_and_the_result_are_the_detectors(visit, model):
    explain(ASTRONAUT, model).save("page.html")
    assert Path("page.html").stat().st_size < 2_000_000
    page = visit("page.html")
    page.get_by_role("tab", name="Result").click()
    for threshold in (0.4, 0.1, 0.03):
        page.fill("#threshold", str(threshold))
        found, shown = Detector(model, threshold=threshold, engine="onnx")(ASTRONAUT), rows(page, "result")
        assert [row[0] for row in shown] == found.names
        assert np.array(shown)[:, 1].astype(float) == pytest.approx(found.scores, abs=6e-4)
        assert np.array(shown)[:, 2:].astype(float) == pytest.approx(found.boxes, abs=0.51)
    page.get_by_role("tab", name="NMS").click()
    assert all(float(row[2]) > 0.3 for row in rows(page, "rivals"))
    page.click("#forward")
    assert f"Step 2 of {len(found)}" in page.inner_text("#details") and f"{found.scores[1]:.3f}" in page.inner_text(
        "#details"
    )
    page.locator("#stage").press("ArrowLeft")
    page.locator("#back").press("Enter")
    assert "Before the first step" in page.inner_text("#details")


def test_labels_add_the_target_and_the_five_terms(visit):
    explain(CAT, labels=write("cat.xml", voc_xml(("cat", 1, 1, 451, 300), ("dog", 201, 101, 251, 200)))).save(
        "page.html"
    )
    page = visit("page.html")
    page.get_by_role("tab", name="Target").click()
    [cat, dog] = rows(page, "objects")
    assert cat == ["cat", "row 3, column 3", "loses it to dog"] and dog[2].startswith("box")
    page.get_by_role("tab", name="Loss").click()
    page.select_option("#term", "size")
    model, pixels = load_model("classic"), torch.tensor(read_picture(CAT).stretched(448)).permute(2, 0, 1)[None].float()
    terms = PaperLoss()(
        model.predict(pixels), Targets.pad([[[200 / 451, 1 / 3, 251 / 451, 2 / 3]]], [[model.spec.names.index("dog")]])
    )
    assert [float(row[2]) for row in rows(page, "loss")[:5]] == pytest.approx(
        [term.item() for term in terms.values()], abs=1e-3
    )


def test_names_stay_text_in_the_explanation_and_in_a_notebook(visit):
    from dataclasses import replace

    from yolov1.reports.explanation import explanation_data, explanation_page

    detector, picture = Detector("classic", engine="onnx"), read_picture(CAT)
    spec = replace(detector.spec, names=(EVIL,) * 20)
    data = explanation_data(picture, spec, spec.selection, detector.engine.run(picture.stretched(448)[None]))
    page = visit(write("page.html", explanation_page("<b>.jpg", EVIL, spec, data)))
    assert EVIL in page.inner_text("#details") and not page.locator("b").count()
    page = visit(write("notebook.html", explain(CAT)._repr_html_()))
    assert "Each cell" in page.frame_locator("iframe").locator("#title").inner_text()


def test_the_evaluation_and_dataset_pages(visit, cli):
    write("<b>set/<b>a.jpg", CAT.read_bytes())
    write("<b>set/<b>a.txt", "0 0.47 0.5 0.94 1\n1 0.2 0.2 0.2 0.2\n7 0 0 0 0")
    write("<b>set/classes.txt", f"cat\n{EVIL}")
    for number, arguments in enumerate([["eval"], ["eval", "--model", "small", "--model", "classic"], ["check"]]):
        [findings, *_] = cli(*arguments, "<b>set", "--out", number, "--json").json
        page = visit(f"{number}/report.html")
        assert EVIL in page.inner_text("main") and "<b>a.jpg" in page.inner_text("main")
        assert page.locator("b").count() == page.locator(".figures b").count()
        assert page.evaluate("document.images.length > 0 && [...document.images].every(image => image.naturalWidth)")
        if "eval" in arguments:
            assert page.locator(".figures b").nth(1).inner_text() == f"{100 * findings['map_voc12']:.1f}" == "50.0"
            assert "65.5" in page.inner_text("main")
        assert_fits_a_phone(page)


def test_a_runs_page(visit, trained):
    page = visit(trained.folder / "report.html")
    assert f"{trained.metrics['val_map_voc12']:.3f}" in page.inner_text(".figures")
    assert (
        page.locator("svg").count(),
        page.locator("img").count(),
        page.locator("meta[http-equiv=refresh]").count(),
    ) == (3, 8, 0)
    assert_fits_a_phone(page)
