"""The manual's Python and shell blocks run, page by page in an empty folder, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")])


def blocks_of(page):
    return re.findall(r"^```(python|bash)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


# The guide's blocks are quotes from the source, which have their own test.
RUNNABLE = [page for page in PAGES if blocks_of(page) and page.name != "how-it-works.md"]
NEEDS_TORCH = "# This needs PyTorch."


def runs():
    """A page runs without its blocks that need PyTorch, and again in full if it has any."""
    for page in RUNNABLE:
        blocks = blocks_of(page)
        plain = [(language, code) for language, code in blocks if not code.startswith(NEEDS_TORCH)]
        yield pytest.param(page, plain, id=page.name)
        if plain != blocks:
            yield pytest.param(page, blocks, id=f"{page.name}-torch", marks=pytest.mark.torch)


@pytest.mark.parametrize(("page", "blocks"), list(runs()))
def test_code_blocks_run(page, blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "__main__"}
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            result = subprocess.run(["bash", "-euo", "pipefail", "-c", code], capture_output=True, text=True)
            assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
