"""Runs a page of the manual as a reader would."""

import re
import shlex
from pathlib import Path

from ding_ext.cli import main
from tests.toys import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
INSTALLERS = "pip", "micromamba", "make"  # CI itself and `make installs` run these


def blocks(page, section=None):
    """The language and the code of each example on a page, or under one of its headings."""
    text = next(path for path in PAGES if path.name == page).read_text(encoding="utf-8")
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_command(line):
    program, *words = shlex.split(line, comments=True)
    if program not in INSTALLERS:
        assert program == "ding-ext", line
        assert main(words) in ((0, 3) if "env.limits." in line else (0,)), line  # a shortened run may miss a limit


def follow(page, shorter=None, section=None):
    """Runs the examples in order, and saves those whose first line names a file. Returns Python's variables.

    `shorter` maps pieces of the examples to what replaces them, to save time.
    """
    examples = blocks(page, section)
    for old, new in (shorter or {}).items():
        assert any(old in code for _, code in examples), old
        examples = [(language, code.replace(old, new)) for language, code in examples]
    names = {}
    for language, code in examples:
        if name := re.match(r"# (\w+\.\w+)\n", code):
            Path(name[1]).write_text(code)
        elif language == "csv":
            Path("example.csv").write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                run_command(line)
    return names
