"""The pages of `eval`, `check` and `train`, in a browser."""

import json
import time

from PIL import Image
from support import CAT, noise_image, voc_xml, write

from yolov1.reports.dataset import problems_by_kind
from yolov1.reports.html import gallery
from yolov1.reports.training import training_page

MARKUP = "</script><b>x"
LONG_NAME = "a_class_whose_name_is_much_too_long_for_one_line_of_a_phone" * 2


def assert_only_text(page):
    assert page.locator("b").count() == page.locator(".statistics b").count()
    assert page.evaluate("document.images.length > 0 && [...document.images].every(image => image.naturalWidth)")


def test_names_stay_text_in_the_evaluation_and_dataset_pages(visit, cli):
    write("<b>set/<b>a.jpg", CAT.read_bytes())
    write("<b>set/<b>a.txt", "0 0.47 0.5 0.94 1\n1 0.2 0.2 0.2 0.2\n7 0 0 0 0")
    write("<b>set/classes.txt", f"cat\n{MARKUP}")
    for number, arguments in enumerate([["eval"], ["eval", "--model", "small", "--model", "classic"], ["check"]]):
        [findings, *_] = cli(*arguments, "<b>set", "--out", number, "--json").json
        page = visit(f"{number}/report.html")
        assert MARKUP in page.inner_text("main") and "<b>a.jpg" in page.inner_text("main")
        assert_only_text(page)
        if "eval" in arguments:
            assert page.locator(".statistics b").nth(1).inner_text() == f"{100 * findings['map_voc12']:.1f}%" == "50.0%"
            assert "65.5" in page.inner_text("#errors") and f"does not have {MARKUP}" in page.inner_text("#warnings")


def test_the_weakest_class_comes_first_with_its_causes_and_its_images(visit, cli):
    """The weak class's objects are small and the other's errors are larger, so only its own section can show them."""
    lines, small = [], [10, 10, 20, 20]
    weak = [
        (LONG_NAME, small, 0.9),
        (LONG_NAME, [10, 10, 20, 14], 0.9),
        ("strong", small, 0.9),
        (LONG_NAME, small, 0.1),
    ]
    for number in range(12):
        noise_image(f"set/test/{number}.jpg", (400, 300))
        write(f"set/test/{number}.xml", voc_xml((LONG_NAME, 11, 11, 20, 20), ("strong", 101, 101, 400, 300)))
        found = [("strong", [100, 100, 400, 300], 0.95), *weak[number : number + 1]]
        found += [(LONG_NAME, [300, 10, 310, 20], 0.2)] * 20 * (number == 3)  # so that the best threshold is above 0.1
        detections = [dict(zip(("label", "box", "score"), one, strict=True)) for one in found]
        lines.append(json.dumps({"source": f"{number}.jpg", "detections": detections}))
    cli("eval", "set", "--detections", write("found.jsonl", "\n".join(lines)), "--iou", 0.6, "--out", "out")
    page = visit("out/report.html")
    assert "IoU 0.6" in page.inner_text("header")
    page.locator("#classes a").first.click()
    section = page.locator(":target")
    assert section.locator("h2").inner_text() == f"1. {LONG_NAME}"
    table = [row.split("\t") for row in section.locator(".misses").inner_text().strip().splitlines()[1:]]
    causes = {"found": "1", "score too low": "1", "badly placed": "1", "wrong class": "1", "not detected": "8"}
    assert table == [[cause, count, "·", "·", count] for cause, count in causes.items()]
    assert "1 of 12 objects" in section.inner_text() and "taken for strong" in section.inner_text()
    assert section.locator("img").count() == 8
    assert_only_text(page)

    thumbnail = section.locator(".frame").first.bounding_box()
    section.locator(".enlarge").first.click()
    frame, box = (page.locator(f"#viewer {part}").bounding_box() for part in (".frame", ".outline.missed"))
    assert frame["width"] > 1.8 * thumbnail["width"] and abs(box["x"] - frame["x"] - frame["width"] / 40) < 1
    assert "1.jpg" in page.inner_text("#viewer") and page.inner_text("#viewer .outline.missed") == "badly placed"
    page.keyboard.press("ArrowRight")
    assert "10.jpg" in page.inner_text("#viewer") and page.inner_text("#viewer .outline.missed") == "not detected"
    page.keyboard.press("Escape")
    assert not page.is_visible("#viewer")


def test_a_cut_confusion_matrix_says_so(visit, cli):
    noise_image("set/test/a.jpg")
    write("set/test/a.xml", voc_xml(*((f"class {number}", 1, 1, 50, 50) for number in range(30))))
    found = {"source": "a.jpg", "detections": [{"label": "class 0", "box": [0, 0, 50, 50], "score": 1}]}
    cli("eval", "set", "--detections", write("found.jsonl", found), "--out", "out")
    assert "24 classes with the most errors are shown, of 30" in visit("out/report.html").inner_text("main")


def test_the_dataset_page_shows_backgrounds_difficult_objects_and_every_kind_of_problem(visit, cli):
    for name in "abc":
        noise_image(f"set/{name}.jpg")
    write("set/a.xml", voc_xml(("cat", 1, 1, 50, 50), *[("cat", 5, 5, 5, 5)] * 600))
    write("set/b.xml", voc_xml(("cat", 1, 1, 500, 50, "<difficult>1</difficult>")))
    write("set/c.xml", voc_xml())
    cli("check", "set", "--out", "out")
    page = visit("out/report.html")
    rare, repeated = page.locator("#problems summary").all_inner_texts()
    assert rare.startswith("1 ×") and "clipped" in rare and repeated.startswith("600 ×")
    assert "c.jpg" in page.inner_text("#backgrounds") and "b.jpg" in page.inner_text("#difficult")
    assert page.locator("#difficult .outline.ignored").count() == 1


def test_problems_that_differ_in_a_name_or_a_number_are_one_kind():
    messages = [f"line 3: names {name}, which is missing" for name in ("a", "b c", "d/e.jpg")]
    messages += ["annotation 7: the box has no area", "annotation 81: the box has no area", "is the same as x/1.jpg"]
    kinds = problems_by_kind([{"message": message} for message in messages])
    expected = [("is the same as …", 1), ("annotation …: the box has no area", 2), ("names … which is missing", 3)]
    assert [(title, len(members)) for title, members in kinds] == expected


def history(steps, scores, key="val_map_voc12"):
    return [
        {"step": n, "epoch": n, "progress": n / 10, "seconds": n, "rate": 0.01, "loss": 1 / n, "loss_box": 1 / n}
        | ({key: scores[n]} if n in scores else {})
        for n in range(1, steps + 1)
    ]


def test_a_runs_page_shows_only_a_current_score_and_names_its_images(visit):
    def page_of(rows, **options):
        samples = gallery([(Image.new("RGB", (40, 30)), MARKUP)])
        return visit(write("page.html", training_page(MARKUP, {"loss": MARKUP}, rows, samples, **options)))

    page = page_of(history(10, {1: 0.892, 10: 0.321}), running=False)
    assert "32.1%\nvalidation all-point mAP" in page.inner_text(".statistics") and page.locator("svg").count() == 3
    assert_only_text(page)
    page = page_of(history(8, {1: 0.892}), running=True)
    assert "89.2" not in page.inner_text("main") and "not been scored since epoch 1" in page.inner_text("main")
    page = page_of(history(10, {10: 1}, "train_map_voc12"), running=False)
    assert "training all-point mAP" in page.inner_text(".statistics")
    assert "validation" not in page.inner_text("main").lower()


def test_the_page_of_a_killed_run_stops_saying_that_it_runs(visit, monkeypatch):
    now = time.time()
    for age, words in ((0, "Running"), (600, "probably stopped")):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda age=age: now - age)
            html = training_page("run", {}, history(3, {}), None, running=True)
        assert words in visit(write("page.html", html)).inner_text("header")


def test_a_real_run_without_held_out_images_shows_training_scores(visit, trained):
    page = visit(trained.folder / "report.html")
    assert f"{100 * trained.metrics['train_map_voc12']:.1f}%\ntraining all-point mAP" in page.inner_text(".statistics")
    assert (page.locator("svg").count(), page.locator("img").count()) == (3, 8) and "Finished" in page.inner_text(
        "header"
    )
