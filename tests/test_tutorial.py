"""Run the commands and the program in docs/tutorial.md, in order, with a smaller model than the demo's own."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from loopback import free_port
from processes import listens, started, wait_until
from videos import read_frames

DOCS = Path(__file__).parents[1] / "docs"
SMALLER_MODEL = ["--set=model.name=resnet18", "--set=model.image_size=160"]
SHAPES = "circle|square|triangle"


def steps(page):
    """Each command's words, with the output that the page shows for it."""
    for block in re.finditer(r"```console\n(.*?)```|```python\n(.*?)```\s*```text\n(.*?)```", page, re.DOTALL):
        session, program, printed = block.groups()
        if program:
            yield [sys.executable, "-c", program], printed
            continue
        for step in re.split(r"^\$ ", session.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, _, printed = step.partition("\n")
            yield shlex.split(command), printed


def looks_like(output, shown):
    """What depends on the model may differ: keys, figures and a line's answers. `…` stands for anything."""
    shown = re.sub(rf": ({SHAPES}) 0\..*", ": …", shown)
    shown = re.sub(rf'"({SHAPES})"|[0-9a-f]{{16}}|\d+(\.\d+)?', "…", shown)
    # Atomic groups, or a long line takes hours of backtracking.
    return re.match("".join(f"(?>.*?{re.escape(part.strip())})" for part in shown.split("…")), output, re.DOTALL)


@pytest.mark.heavy
def test_the_tutorial_works_as_written(tmp_path, monkeypatch):
    for name in ("new.jpg", "clip.mp4", "belt.mp4"):
        shutil.copy(DOCS / "tutorial" / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    port = free_port()
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8").replace("8501", str(port))
    printed = []
    with ExitStack() as servers:
        for command, shown in steps(page):
            if command[:2] == ["shardline", "serve"]:
                wait_until(lambda: listens(port), servers.enter_context(started(*command, "--port", port)))
                continue
            options = SMALLER_MODEL if command == ["shardline", "demo"] else []
            done = subprocess.run([*command, *options], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert looks_like(done.stdout, shown), done.stdout
            printed.append(done.stdout)

    _, on_image, on_video, from_python, over_http, _, _, counted = printed
    for output in (on_image, on_video, from_python, over_http):
        assert set(re.findall(SHAPES, output)) == set(SHAPES.split("|"))
    assert Path("predictions/new.jpg").is_file()
    assert len(read_frames("predictions/clip.mp4")) == len(read_frames("clip.mp4"))
    totals = re.compile(r"^belt.mp4, in all: .*", re.MULTILINE)
    assert totals.findall(counted) == totals.findall(page)  # these figures do not depend on the model
    assert len(totals.findall(counted)) == len(SHAPES.split("|"))
