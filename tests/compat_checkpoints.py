#!/usr/bin/env python3
"""Runs syscall-compat programs, and checkpoints and restores each at random moments until it ends.

Each case is repeated until a restore has come between its start and its end, which the boot id tells.
"""
import argparse
import contextlib
import random
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import compat
from bundle import TIMEOUT_SECONDS, Bundle

ID = "compat"
GAP_MILLISECONDS = 5
LEFT_OUT = {"residence"}  # it counts resident pages, and restored ones are not until they are touched
NOT_RUNNING = re.compile("does not exist|which is (creating|created|stopped)")


class Trial:
    """One run of a program. Its containers all write to one pipe."""

    def __init__(self, bundle, options):
        self.bundle, self.options = bundle, options
        self.reader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                                       errors="replace")
        self.restores = 0
        self.refusals = []

    def start(self, verb):
        return subprocess.Popen(self.bundle.command(*self.options, verb, ID), cwd=self.bundle.path,
                                stdin=subprocess.DEVNULL, stdout=self.reader.stdin, stderr=subprocess.STDOUT)

    def is_saved(self, guest):
        done = subprocess.run(self.bundle.command("checkpoint", ID), cwd=self.bundle.path, capture_output=True,
                              text=True, timeout=TIMEOUT_SECONDS, check=False)
        if done.returncode != 0 and not NOT_RUNNING.search(done.stderr):
            # It is no refusal if the program was ending.
            with contextlib.suppress(subprocess.TimeoutExpired):
                if "cannot save" not in done.stderr and guest.wait(1) is not None:
                    return False
            self.refusals.append(done.stderr)
        return done.returncode == 0

    def run(self, chance, gap):
        """Gives the program's exit status and output."""
        output = []
        collector = threading.Thread(target=lambda: output.append(self.reader.stdout.read()))
        collector.start()
        deadline = time.monotonic() + 5 * TIMEOUT_SECONDS
        guest = self.start("run")
        while guest.poll() is None and time.monotonic() < deadline:
            time.sleep(chance.uniform(0, gap))
            if self.is_saved(guest):
                guest.wait(TIMEOUT_SECONDS)
                guest = self.start("restore")
                self.restores += 1
        subprocess.run(self.bundle.command("delete", "--force", ID), capture_output=True, check=False)
        self.reader.stdin.close()
        collector.join()
        self.reader.wait()
        return guest.wait(), output[0]


def run(runtime, program, place, cases=(), gap=GAP_MILLISECONDS):
    """Gives how many cases passed with a restore in them, how many did not, and a report."""
    with Bundle(runtime) as bundle:
        bundle.config["process"]["env"].append("REPEAT_UNTIL_RESTORED=1")
        trial = Trial(bundle, compat.prepare(bundle, compat.make_work(bundle), program, place, cases))
        status, output = trial.run(random.Random(), gap / 1000)
    ran = len(re.findall(r"^(not )?ok ", output, re.MULTILINE))
    passed = len(re.findall(r"^restored in ", output, re.MULTILINE))
    failed = max(ran - passed, int(status != 0 or bool(trial.refusals)))
    report = (f"{'FAILED' if failed else 'ok'} {program.name} {place}: {passed} of {ran} cases passed with a "
              f"restore in them, {trial.restores} restores, status {status}\n")
    if failed:
        report += re.sub(r"^restored in .*\nok .*\n", "", output, flags=re.MULTILINE) + "".join(set(trial.refusals))
    return passed, failed, report


def usual_places(program):
    return ["gofer", "tmpfs", "overlay"] if program.name in compat.FILE_PROGRAMS else ["gofer"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="such as build")
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regular expression for the programs' names")
    parser.add_argument("--case", action="append", default=[])
    parser.add_argument("--place", action="append", choices=compat.PLACES[1:],
                        help="default: gofer, and tmpfs and overlay too for the programs about files")
    parser.add_argument("--gap", type=float, default=GAP_MILLISECONDS, metavar="MS",
                        help="the longest wait for the next checkpoint")
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    total_passed = total_failed = 0
    for program in compat.compat_programs(arguments.build) * arguments.rounds:
        if not re.search(arguments.only, program.name) or program.name in LEFT_OUT:
            continue
        for place in arguments.place or usual_places(program):
            passed, failed, report = run(arguments.build.resolve() / "runsc-c", program.resolve(), place,
                                         arguments.case, arguments.gap)
            print(report, end="", flush=True)
            total_passed += passed
            total_failed += failed
    print(f"{total_passed} cases passed with a restore in them, {total_failed} failed")
    return int(total_failed > 0 or total_passed == 0)


if __name__ == "__main__":
    sys.exit(main())
