#!/usr/bin/env python3
"""Checks that includes point one way, and that the three programs meet only where they may."""
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Each may include itself and those before it.
SHARED = ["abi", "platform"]
SENTRY = ["sentry/" + layer for layer in "core vfs mm loader kernel fs net syscalls checkpoint boot".split()]
CHAINS = [SHARED + SENTRY, SHARED + ["gofer"], SHARED + ["runsc-shim"], ["abi", "syscall-compat"]]

# The formats in abi/ are built from the base types; the command starts the Gofer, and reads for it.
EXCEPTIONS = [("abi", "platform/base"), ("runsc-shim", "gofer/fs/gofer.h"),
              ("runsc-shim", "gofer/fs/stub_reader.h"), ("runsc-shim", "gofer/net")]


def is_within(path, place):
    return (path + "/").startswith(place + "/")


def may_include(source, header):
    if is_within(source, "tests"):
        return True
    if any(is_within(source, place) and is_within(header, allowed) for place, allowed in EXCEPTIONS):
        return True
    return any(is_within(source, place) and any(is_within(header, lower) for lower in chain[:index + 1])
               for chain in CHAINS for index, place in enumerate(chain))


def complaints():
    folders = {place.split("/")[0] for chain in CHAINS for place in chain} | {"tests"}
    for path in sorted(path for folder in folders for path in (ROOT / folder).rglob("*")):
        if path.suffix not in (".c", ".h", ".S", ".def"):
            continue
        source = str(path.relative_to(ROOT))
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = re.match(r'\s*#\s*include\s*"([^"]+)"', line)
            if match and (".." in match[1].split("/") or not may_include(source, match[1])):
                yield f"{source}:{number}: may not include {match[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(complaints()) or 0)
