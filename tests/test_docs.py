"""The manual's `sh` and `python` blocks run as written, on made-up data and for a moment instead of ten minutes."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from support import CAT, ROOT, clip, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:sh|python)")], ids=lambda page: page.name)
def test_a_pages_examples_run(page, cli):
    shutil.copytree(ROOT / "examples", "examples")
    write("DATA/cat.jpg", CAT.read_bytes())
    write("DATA/cat.txt", "0 0.47 0.5 0.94 1")
    write("DATA/classes.txt", "cat")
    with Image.open(CAT) as image:
        clip("clip.mp4", image, [0, 40])
    for line in "".join(blocks(page, "sh")).splitlines():
        command, _, target = re.sub("--(minutes|epochs) 10", "--epochs 1 --size 64", line).partition(" > ")
        program, *arguments = shlex.split(command.rpartition("&& ")[2], comments=True)
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
        elif program.endswith("yolov1") and "://" not in line:
            result = cli(*arguments)
            assert result.status == 0, f"{line}: {result.err}"
            write(target or "output.txt", result.out)
    for block in blocks(page, "python"):
        exec(block.replace("minutes=10", "epochs=1, size=64"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^):]+)\)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = Path(page.parent, file)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], link
