import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/*.md", "examples/*/*.md", "recipes/*.md", "recipes/*/*/*.md")
    for path in ROOT.glob(pattern)
)
# Not data.md, whose examples download corpora.
GUIDES = [f"docs/{name}.md" for name in ("speechbrain", "diarization", "vowels", "words", "units")]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def python_blocks(page):
    text = (ROOT / page).read_text("utf-8")
    return [code for language, code in BLOCK.findall(text) if language == "python"]


def prose(path):
    return BLOCK.sub("", path.read_text("utf-8"))


def anchors(path):
    headings = re.findall(r"^#+ (.*)$", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", GUIDES)
def test_python_blocks_run(page, trained, synthetic_corpus, tmp_path, monkeypatch):
    blocks, demo = python_blocks(page), tmp_path / "results/demo"
    assert blocks
    demo.mkdir(parents=True)
    (demo / "corpus").symlink_to(synthetic_corpus)
    for task in ("vowels", "speakers"):
        if any(f"results/demo/{task}" in code for code in blocks):
            (demo / task).symlink_to(trained(task)[0])
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, code in enumerate(blocks, 1):
        exec(compile(code, f"{page}, block {number}", "exec"), names)


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    path, broken = ROOT / page, []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(path)):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken
