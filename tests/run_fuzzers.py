#!/usr/bin/env python3
"""Runs the fuzzers of a sanitizer build, each after a replay of its past findings. It must run as root.

Without --time it is a short pass from the seeds, with a fixed random seed.
"""
import argparse
import concurrent.futures
import importlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FUZZ = Path(__file__).resolve().parent / "fuzz"
QUICK_RUNS = 5000
QUICK_SECONDS = 6
HANG_SECONDS = 30
REPORT_LINES = 140


class Fuzzer:
    def __init__(self, build, name, scratch):
        self.program = build / "tests/fuzz" / f"fuzz-{name}"
        self.name = name
        self.scratch = scratch
        self.cpu_seconds = 0
        self.seeds = importlib.import_module(f"fuzz.seeds.{name}")
        for folder in "corpus", "findings", "seeds", "work":
            (scratch / folder).mkdir(parents=True, exist_ok=True)

    def execute(self, *arguments):
        """Gives whether it ended well, and what it printed."""
        patience = getattr(self.seeds, "HANG_SECONDS", HANG_SECONDS)
        with open(self.scratch / "log", "w+", errors="replace") as log:
            process = subprocess.Popen(
                [self.program, f"-timeout={patience}", f"-artifact_prefix={self.scratch}/findings/", *arguments],
                env={"UBSAN_OPTIONS": "print_stacktrace=1", "ASAN_OPTIONS": "handle_sigill=1:handle_abort=1",
                     **os.environ, "FUZZ_SCRATCH": str(self.scratch)},
                stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            self.cpu_seconds += usage.ru_utime + usage.ru_stime
            log.seek(0)
            return process.returncode == 0, log.read()

    def search(self, seconds):
        for number, seed in enumerate(self.seeds.SEEDS):
            (self.scratch / "seeds" / str(number)).write_bytes(seed)
        options = ["-print_final_stats=1", f"-max_len={getattr(self.seeds, 'MAX_LENGTH', 4096)}",
                   f"-max_total_time={seconds or QUICK_SECONDS}", *getattr(self.seeds, "OPTIONS", [])]
        if not seconds:
            options += ["-seed=1", f"-runs={getattr(self.seeds, 'QUICK_RUNS', QUICK_RUNS)}"]
        if words := getattr(self.seeds, "WORDS", None):
            escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in words if 0 < len(word) <= 64)
            (self.scratch / "words").write_text("".join(f'"{word}"\n' for word in escaped))
            options.append(f"-dict={self.scratch}/words")
        return self.execute(*options, self.scratch / "corpus", self.scratch / "seeds")

    def run(self, seconds):
        """Gives whether nothing was found, and a report."""
        began = time.monotonic()
        past = sorted((FUZZ / "findings" / self.name).glob("*"))
        is_clean, output = self.execute(*past) if past else (True, "")
        if is_clean:
            is_clean, output = self.search(seconds)
        executions, edges = (int((re.findall(pattern, output) or [0])[-1])
                             for pattern in (r"number_of_executed_units: (\d+)", r" cov: (\d+)"))
        report = (f"{'ok    ' if is_clean else 'FAILED'} {self.name:16} {len(past):3} replayed "
                  f"{time.monotonic() - began:5.0f} s {self.cpu_seconds:5.0f} s of CPU "
                  f"{executions:10} executions {edges:6} edges {int(not is_clean)} found")
        if not is_clean:
            lines = [line for line in output.splitlines() if not re.match(r"#\d+\t|\tNEW_FUNC|INFO: ", line)]
            report = "\n".join([report, *lines[-REPORT_LINES:]])
        return is_clean, report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a meson build folder with sanitizers")
    parser.add_argument("--only", default="", metavar="PATTERN", help="run the fuzzers whose names match")
    parser.add_argument("--time", type=int, metavar="SECONDS", help="how long each one searches")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keeps the inputs that they learn, and findings")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run only this input")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("the fuzzers make namespaces, so they must run as root")
    names = sorted(path.stem for path in (FUZZ / "seeds").glob("[!_]*.py") if re.search(arguments.only, path.stem))
    if not names:
        parser.error(f"no fuzzer's name matches {arguments.only}")
    scratch = (arguments.cache or Path(tempfile.mkdtemp(prefix="runsc-c-fuzz-"))).resolve()
    fuzzers = [Fuzzer(arguments.build.resolve(), name, scratch / name) for name in names]

    def run(fuzzer):
        return fuzzer.execute(arguments.replay.resolve()) if arguments.replay else fuzzer.run(arguments.time)

    failed = 0
    with concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool:
        for is_clean, report in pool.map(run, fuzzers):
            print(report, flush=True)
            failed += not is_clean
    if not arguments.cache and not any(scratch.glob("*/findings/*")):
        shutil.rmtree(scratch)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
