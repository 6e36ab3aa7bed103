"""The manual's code runs as written, on made-up data and for a moment instead of ten minutes.

Every `sh` and `python` block runs. A `text` block is output, and not code. Any other block, and any block that cannot
run, must have a line such as `<!-- not run: it needs a camera -->` above it.
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from PIL import Image
from support import CAT, ROOT, clip, write

from yolov1.cli.main import VERBS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"(?ms)^(?:[ ]*<!-- not run: ([^\n]+?) -->\s*?\n)?( *)(```+|~~~+)([^\n]*)\n(.*?)^ *\3$")
INSTALLING = re.compile(r"python[\d.]* -m venv |\S*pip install ")  # .ci/run does these before any test


class Block(NamedTuple):
    language: str
    code: str


def blocks_to_run(text):
    return [
        Block(language, re.sub(rf"(?m)^{indent}", "", code))
        for reason, indent, _, language, code in FENCE.findall(text)
        if not reason and language != "text"
    ]


def commands(code):
    """A shell block's commands, each as its words and the file that takes its output."""
    for line in code.replace("\\\n", " ").splitlines():
        for part in line.split(" && "):
            command, _, target = part.partition(" > ")
            if not INSTALLING.match(part) and (words := shlex.split(command, comments=True)):
                yield words, (shlex.split(target, comments=True) or ["output.txt"])[0]


def cannot_run(text):
    """The blocks and commands that are not marked, though this test could not run them."""
    found = []
    for language, code in blocks_to_run(text):
        if language == "sh":
            for (program, *arguments), _ in commands(code):
                ours = program == "python" or (Path(program).name == "yolov1" and arguments[0] in (*VERBS, "--help"))
                if not ours or re.search(r"://|camera:|(^| )[|;] ", " ".join(arguments)):
                    found.append(shlex.join([program, *arguments]))
        elif language != "python":
            found.append(code)
    return found


def test_a_block_that_would_be_skipped_needs_its_reason():
    for block in ("```\nyolov1 detect a\n```", "```sh\ncurl a\n```", "  ```sh\n  yolov1 detect rtsp://a\n  ```"):
        assert cannot_run(f"Text.\n\n{block}\n")
        assert not cannot_run(f"Text.\n\n<!-- not run: it needs a server -->\n{block}\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_runs_or_says_why_not(page):
    assert cannot_run(page.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks_to_run(page.read_text(encoding="utf-8"))], ids=lambda page: page.name
)
def test_a_pages_examples_run(page, cli, pytestconfig):
    text = page.read_text(encoding="utf-8")
    assert not cannot_run(text)
    shutil.copytree(ROOT / "examples", "examples")
    write("DATA/cat.jpg", CAT.read_bytes())
    write("DATA/cat.txt", "0 0.47 0.5 0.94 1")
    write("DATA/classes.txt", "cat")
    with Image.open(CAT) as image:
        clip("clip.mp4", image, [0, 40])
    names = {"__name__": "docs"}  # a page's Python blocks build on one another
    for language, code in blocks_to_run(text):
        if language == "python":
            if pytestconfig.getoption("--light"):  # that install lacks the other libraries that the examples show
                for library in re.findall(r"(?m)^import (cv2|pandas|supervision)", code):
                    pytest.importorskip(library)
            exec(re.sub(r"(minutes|epochs)=10\b", "epochs=1, size=64", code), names)
            continue
        for (program, *arguments), target in commands(re.sub(r"--(minutes|epochs) 10\b", "--epochs 1 --size 64", code)):
            if program == "python":
                subprocess.run([sys.executable, *arguments], check=True)
            else:
                result = cli(*arguments)
                assert result.status == 0, f"{arguments}: {result.err}"
                write(target, result.out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^):]+)\)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = Path(page.parent, file) if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], link
