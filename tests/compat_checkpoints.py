#!/usr/bin/env python3
"""Runs syscall-compat programs, and checkpoints and restores each at random moments until it ends."""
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
from run import compat_programs

ID = "compat"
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


def passes(arguments, program, place, chance):
    with Bundle(arguments.build.resolve() / "runsc-c") as bundle:
        trial = Trial(bundle, compat.prepare(bundle, compat.make_work(bundle), program, place, arguments.case))
        status, output = trial.run(chance, arguments.gap / 1000)
    passed = status == 0 and not trial.refusals
    print(f"{'ok' if passed else 'FAILED'} {program.name} {place}: {trial.restores} restores, status {status}")
    if not passed:
        print(*(line for line in output.splitlines(True) if not line.startswith("ok ")), *set(trial.refusals), sep="")
    sys.stdout.flush()
    return passed


def usual_places(program):
    return ["gofer", "tmpfs", "overlay"] if program.name in compat.FILE_PROGRAMS else ["gofer"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="such as build")
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regular expression for the programs' names")
    parser.add_argument("--case", action="append", default=[])
    parser.add_argument("--place", action="append", choices=compat.PLACES[1:],
                        help="default: gofer, and tmpfs and overlay too for the programs about files")
    parser.add_argument("--gap", type=float, default=5, metavar="MS", help="the longest wait for the next checkpoint")
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    chance = random.Random()
    results = [passes(arguments, program.resolve(), place, chance)
               for program in compat_programs(arguments.build) * arguments.rounds
               if re.search(arguments.only, program.name) and program.name not in LEFT_OUT
               for place in arguments.place or usual_places(program)]
    return int(not results or not all(results))


if __name__ == "__main__":
    sys.exit(main())
