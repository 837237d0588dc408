#!/usr/bin/env python3
"""Prints the line coverage of sentry/ and gofer/ from the counts that a coverage build's programs have left."""
import argparse
import collections
import json
import subprocess
from pathlib import Path

from compat import introspect

ROOT = Path(__file__).resolve().parent.parent
TREES = ["sentry", "gofer"]
WORST_FILES = 20


def lines_by_file(build):
    """Gives the lines of each file that ran, and all that could."""
    merged = build / "counts.profdata"
    subprocess.run(["llvm-profdata", "merge", "--sparse", "-o", merged, *(build / "counts").iterdir()], check=True)
    programs = [target["filename"][0] for target in introspect(build, "targets")
                if target["name"] in ("runsc-c", "runsc-c-proxy")]
    report = subprocess.check_output(["llvm-cov", "export", "--summary-only", f"--instr-profile={merged}",
                                      *(f"--object={program}" for program in programs[1:]), programs[0]], cwd=build)
    files = {(build / file["filename"]).resolve(): file["summary"]["lines"]
             for file in json.loads(report)["data"][0]["files"]}
    return {path.relative_to(ROOT): (lines["covered"], lines["count"]) for path, lines in files.items()
            if any(path.is_relative_to(ROOT / tree) for tree in TREES)}


def show(name, covered, count):
    print(f"{covered / max(count, 1):6.1%} {covered:6} of {count:6}  {name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    files = lines_by_file(parser.parse_args().build.resolve())
    print("The files with the most lines that never ran:")
    for path in sorted(files, key=lambda path: files[path][0] - files[path][1])[:WORST_FILES]:
        show(path, *files[path])
    groups = collections.defaultdict(list)
    for path, lines in files.items():
        for name in "/".join(path.parent.parts[:2]), "together":
            groups[name].append(lines)
    print("\nBy folder:")
    for name in sorted(groups):
        show(name, *map(sum, zip(*groups[name])))


if __name__ == "__main__":
    main()
