"""The page of `yolov1 explain`, in a browser."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import ASTRONAUT, CAT, voc_xml, write

from yolov1 import Detector, explain
from yolov1.core.errors import FileError
from yolov1.media.images import read_image

MARKUP = "</script><b>x"


def rows(page, name):
    return page.eval_on_selector_all(
        f"#{name} tr:has(td)", "rows => rows.map(row => [...row.cells].map(cell => cell.innerText))"
    )


def stage(page, name):
    page.get_by_role("tab", name=name).click()
    return page


def saved(explanation):
    explanation.save("page.html")
    assert Path("page.html").stat().st_size < 2_000_000
    return "page.html"


def test_a_cells_numbers_are_the_networks_by_mouse_and_keyboard(visit, cli):
    cli("explain", CAT, "--out", "page.html")
    page, grid = visit("page.html"), Detector("classic").engine.run(read_image(CAT).stretched(448)[None]).grid[0]

    def shown():
        box_numbers = [value for row in rows(page, "cell") for value in row[1:]]
        return [float(number) for number in box_numbers + page.locator(".classes .value").all_inner_texts()]

    box = page.locator("#overlay").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 5.5 / 7, box["y"] + box["height"] * 1.5 / 7)
    assert shown() == pytest.approx(grid[1, 5], abs=6e-4)
    page.locator("#stage").press("ArrowLeft")
    page.locator("#stage").press("ArrowDown")
    assert shown() == pytest.approx(grid[2, 4], abs=6e-4)
    assert "under 0 or over 1" in page.inner_text("#details") and "MobileNet" in page.inner_text("header")


@pytest.mark.parametrize("model", ["classic", "small"])
def test_every_stage_fits_its_panel_and_has_a_colour_key(visit, model):
    from yolov1 import load_model

    page = visit(saved(explain(ASTRONAUT, model, labels=ASTRONAUT.with_suffix(".xml"))))
    page.get_by_role("tab", name="Grid").focus()
    titles = "Where is|what is it|boxes|Score =|suppression|detection|ground truth|five loss|pixels to|Each cell"
    for title in titles.split("|"):
        page.keyboard.press("ArrowRight")
        assert title in page.inner_text("#title")
        assert page.evaluate("panel.scrollWidth <= panel.clientWidth"), title
        assert page.locator("#key .dot").count() or title == "pixels to"
    *_, last, total = rows(stage(page, "Layers"), "layers")
    network = load_model(model)
    assert last[3] == f"{network.spec.grid}×{network.spec.grid}×{network.spec.depth}"
    assert total[4] == f"{sum(parameter.numel() for parameter in network.parameters()):,}"


@pytest.mark.parametrize(
    ("model", "options"),
    [("classic", {}), ("classic", {"engine": "onnx"}), ("small", {}), ("small", {"engine": "onnx", "nms": "gaussian"})],
)
def test_the_result_is_the_detectors(visit, model, options):
    """With OpenVINO installed it is the default engine, and ONNX Runtime is the default without it."""
    page, detector = visit(saved(explain(ASTRONAUT, model, **options))), Detector(model, **options)
    stage(page, "Result")
    for threshold in (None, 0.4, 0.1, 0.03):
        if threshold:
            page.fill("#threshold", str(threshold))
        found, shown = detector.with_options(threshold=threshold)(ASTRONAUT), np.array(rows(page, "result"))
        assert shown[:, 0].tolist() == found.names
        assert shown[:, 1].astype(float) == pytest.approx(found.scores, abs=5.1e-4)
        assert shown[:, 2:].astype(float) == pytest.approx(found.boxes, abs=0.51)


def test_no_control_moves_while_one_steps_through_nms(visit):
    page = stage(visit(saved(explain(ASTRONAUT, "small", threshold=0.02))), "NMS")
    found = Detector("small", threshold=0.02)(ASTRONAUT)
    page.evaluate("scrollTo(0, document.body.scrollHeight)")

    def places():
        return [page.locator(f"#{name}").bounding_box() for name in ("threshold", "back", "step", "forward")]

    start, lengths = places(), set()
    for step in range(1, min(len(found), 8) + 1):
        assert f"Step {step} of {len(found)}" in page.inner_text("#details")
        assert f"{found.scores[step - 1]:.3f}" in page.inner_text(".kept")
        lengths.add(len(rows(page, "overlapping")))
        page.mouse.click(start[-1]["x"] + 20, start[-1]["y"] + 10)
        assert places() == start
    assert len(lengths) > 1
    page.fill("#step", "1")
    page.locator("#back").press("Enter")
    assert "Before the first step" in page.inner_text("#details")


def test_nms_names_each_box_and_lists_all_on_request(visit):
    page = stage(visit(saved(explain(CAT, threshold=0.001))), "NMS")
    winner = re.search("from (.*) is kept", page.inner_text(".kept"))[1]
    assert re.fullmatch(r"row \d, column \d, box [12]", winner)
    assert winner not in [row[0] for row in rows(page, "overlapping")]

    page = stage(visit(saved(explain(ASTRONAUT, "small", threshold=0.02))), "Scores")
    count = int(page.inner_text("#details h3").split()[0])
    assert len(rows(page, "candidates")) == 12 < count
    page.click("#expand")
    assert len(rows(page, "candidates")) == count
    page.evaluate("document.activeElement.blur(); scrollBy(0, expand.getBoundingClientRect().top - 100)")
    page.focus("#expand")
    uncovered = "({x, y}) => document.elementFromPoint(x + 5, y + 5).id"
    assert page.evaluate(uncovered, page.locator("#expand").bounding_box()) == "expand"


def test_soft_nms_does_not_count_survivors_as_removed(visit):
    page = stage(visit(saved(explain(ASTRONAUT, "small", nms="linear", threshold=0.02))), "NMS")
    page.click("#expand")
    outcomes = [row[-1] for row in rows(page, "overlapping")]
    removed = outcomes.count("removed")
    assert removed < len(outcomes)
    assert re.search(
        rf"removes {removed} box\w* and lowers the score of {len(outcomes) - removed}\.", page.inner_text(".effect")
    )


@pytest.mark.parametrize("model", ["classic", "small"])
def test_the_five_terms_follow_from_the_numbers_shown(visit, model):
    import torch

    from yolov1 import load_model
    from yolov1.nn.assign import Targets
    from yolov1.nn.losses import PaperLoss

    page = stage(visit(saved(explain(ASTRONAUT, model, labels=ASTRONAUT.with_suffix(".xml"), engine="onnx"))), "Loss")
    page.click("#expand")
    weights, results, total = [], [], 0
    for row in rows(page, "cell-loss"):
        if len(row) == 4:
            total += (float(row[1]) - float(row[2])) ** 2
        elif numbers := re.fullmatch(r"weight (.*) × .* = (.*)", row[0]):
            weights.append(float(numbers[1]))
            results.append(float(numbers[2]))
            assert weights[-1] * total == pytest.approx(results[-1], abs=1e-3, rel=1e-3)
            total = 0
    assert weights == [5, 5, 1, 0.5, 1] and all(results[:3])

    network = load_model(model)
    pixels = torch.tensor(read_image(ASTRONAUT).stretched(network.spec.size)).permute(2, 0, 1)[None].float()
    boxes = np.array([[19, 15, 365, 512], [355, 75, 458, 272]]) / 512
    targets = Targets.pad([boxes], [[network.spec.names.index(name) for name in ("person", "aeroplane")]])
    terms = [term.item() for term in PaperLoss()(network.predict(pixels), targets).values()]
    assert [float(row[3]) for row in rows(page, "loss")] == pytest.approx([*terms, sum(terms)], abs=0.02, rel=0.03)


def test_the_target_is_what_the_loss_wants_and_accounts_for_every_object(visit):
    crowd = [("bird", x, y, x + 9, y + 9) for x in range(10, 451, 65) for y in (10, 280)]
    objects = [("dog", 201, 101, 251, 200), *crowd, ("cat", 1, 1, 451, 300)]
    labels = write("cat.xml", voc_xml(*objects, ("unicorn", 1, 1, 9, 9, "<difficult>1</difficult>")))
    page = stage(visit(saved(explain(CAT, labels=labels))), "Target")
    assert rows(page, "objects")[:2] == [
        ["cat", "row 3, column 3", "loses its cell to dog"],
        ["another class", "–", "difficult, so not trained on"],
    ]
    other, responsible = sorted(rows(page, "target"), key=lambda row: float(row[1]))
    assert responsible[-1] == responsible[1] != "1.000" and other[2:] == ["–"] * 4 + ["0.000"]
    assert [float(value) for value in responsible[2:6]] == pytest.approx([0.5, 0.5, 0.336, 0.577], abs=1e-3)


def test_the_labels_of_another_image_are_refused():
    cat = ("cat", 1, 1, 451, 300)
    image = write("set/images/a.jpg", CAT.read_bytes())
    write("set/images/b.JPG", CAT.read_bytes())
    for labels in (
        ASTRONAUT.with_suffix(".xml"),
        write("set/labels/b.txt", "7 0.5 0.5 1 1"),
        write("set/labels/b.xml", voc_xml(cat)),
        write("mine.json", {"shapes": [], "imagePath": "../b.JPG"}),
    ):
        with pytest.raises(FileError, match=r"labels (astronaut\.jpg|b\.JPG), not a\.jpg"):
            explain(image, labels=labels)
    for content in (b"", b"no XML", b"<annotation><filename>"):
        with pytest.raises(FileError, match="XML"):
            explain(image, labels=write("damaged.xml", content))
    for name, stated in (("a.xml", "stale.jpg"), ("mine.xml", r"C:\photos\A.JPG"), ("mine.xml", "")):
        assert '"loss"' in explain(image, labels=write(name, voc_xml(cat, head=f"<filename>{stated}</filename>"))).html


def test_names_stay_text_and_a_notebook_shows_the_page(visit, monkeypatch):
    def renamed(*arguments, **options):
        detector = Detector(*arguments, **options)
        vars(detector)["spec"] = replace(detector.spec, names=(MARKUP,) * 20)
        return detector

    monkeypatch.setattr("yolov1.explainer.explain.Detector", renamed)
    explanation = explain(write("<b>.jpg", CAT.read_bytes()))
    page = visit(saved(explanation))
    assert MARKUP in page.inner_text("#details") and not page.locator("b").count()
    page = visit(write("notebook.html", explanation._repr_html_()))
    assert "Each cell" in page.frame_locator("iframe").locator("#title").inner_text()
