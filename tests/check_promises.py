#!/usr/bin/env python3
"""Checks that the promises of docs/security.md are numbered in order, and that each names a test that is run."""
import re
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent


def is_run(path, name):
    """A unit test must be in its file's list as well."""
    text = path.read_text() if path.exists() else ""
    if path.suffix == ".c":
        return len(re.findall(rf"\b{name}\b", text)) >= 2
    return bool(re.search(rf"^ *def {name}\(|^{name} = ", text, re.MULTILINE))


def complaints():
    rows = re.findall(r"^\| (\d+) \|.*\|(.*)\|$", (TESTS.parent / "docs/security.md").read_text(), re.MULTILINE)
    if not rows:
        yield "there are no promises"
    for expected, (number, cell) in enumerate(rows, 1):
        named = re.findall(r"`(\S+): (\w+)`", cell)
        if int(number) != expected:
            yield f"promise {number} should be number {expected}"
        if not named or len(named) != cell.count("`") // 2:
            yield f"promise {number} must name its tests as `FILE: NAME`"
        yield from (f"promise {number}: tests/{file} runs no {name}" for file, name in named
                    if not is_run(TESTS / file, name))


if __name__ == "__main__":
    sys.exit("\n".join(complaints()) or 0)
