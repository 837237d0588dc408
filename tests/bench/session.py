"""What the comparisons share: their options, their runtimes, taking turns, and writing figures."""
import argparse
import contextlib
import os
import re
import shlex
import shutil
import signal
import statistics
import sys
import tempfile
from pathlib import Path

from bench.containers import Failure, Guest, Runtime, isolate
from bench.root import obtain_rootfs, pack_node_modules

HERE = Path(__file__).resolve().parent
BASELINE = "runc"
OURS = "runsc-c"


def make_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where the Debian root file systems are kept")
    parser.add_argument("--runtimes", default="", metavar="'NAME=COMMAND ...'",
                        help="further runtimes; a command can have options")
    parser.add_argument("--only", default="", metavar="PATTERN", help="run the cases whose names or groups match")
    parser.add_argument("--rounds", type=int, default=3, help="how many runs each median is taken from")
    return parser


def parse_runtimes(text):
    """A word that starts with a dash is an option of the runtime before it."""
    commands = {}
    for word in shlex.split(text):
        name, _, program = word.partition("=")
        if word.startswith("-") and commands:
            commands[list(commands)[-1]].append(word)
        elif program and not word.startswith("-"):
            commands[name] = shlex.split(program)
        else:
            raise ValueError(f"{word!r} is not NAME=COMMAND")
    return commands


def find_commands(parser, arguments):
    try:
        commands = {BASELINE: ["runc"], OURS: [str(arguments.build / "runsc-c")]} | parse_runtimes(arguments.runtimes)
    except ValueError as error:
        parser.error(f"--runtimes: {error}")
    for command in commands.values():
        command[0] = os.path.abspath(shutil.which(command[0]) or parser.error(f"there is no program {command[0]}"))
    return commands


def select(parser, arguments, cases):
    try:
        pattern = re.compile(arguments.only)
    except re.error as error:
        parser.error(f"--only: {error}")
    chosen = [case for case in cases if pattern.search(case.name) or pattern.fullmatch(case.group)]
    return chosen or parser.error(f"{arguments.only!r} matches none of: {' '.join(case.name for case in cases)}")


@contextlib.contextmanager
def prepare(parser, arguments):
    """Gives each runtime's command, and what their containers hold."""
    if os.geteuid() != 0:
        parser.error("the benchmarks make containers, so they must run as root")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    commands = find_commands(parser, arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rootfs = obtain_rootfs(arguments.cache)
    with tempfile.TemporaryDirectory(prefix="runsc-c-bench-") as inputs:
        pack_node_modules(rootfs, Path(inputs))
        yield commands, Guest(rootfs, {"/bench": HERE, "/source": HERE.parent.parent, "/inputs": Path(inputs),
                                       "/programs": arguments.build.resolve() / "tests/bench"})


@contextlib.contextmanager
def direct_runtimes(commands, guest):
    isolate()
    yield {name: Runtime(command, guest) for name, command in commands.items()}


def show_progress(text):
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def take_turns(label, measure, runtimes, rounds):
    """Gives each runtime's medians, by quantity. One that fails is reported and left out."""
    samples = {name: [] for name in runtimes}
    for index in range(rounds):
        for name in list(samples):
            show_progress(f"{label}: {name}, run {index + 1} of {rounds}")
            try:
                samples[name].append(measure(runtimes[name]))
            except Failure as failure:
                show_progress("")
                print(f"{label} failed under {name}: {failure}", file=sys.stderr)
                del samples[name]
    show_progress("")
    return {name: {quantity: statistics.median(run[quantity] for run in runs) for quantity in runs[0]}
            for name, runs in samples.items()}


def write_figure(quantity, value):
    if quantity == "memory":
        return f"{value / 2 ** 20:.2f} MiB"
    if quantity == "wake-ups":
        return f"{value:.1f}/s"
    scale, unit = next((step for step in ((1, "s"), (1e-3, "ms")) if value >= step[0]), (1e-6, "µs"))
    return f"{value / scale:.{2 if value < 10 * scale else 0}f} {unit}"


def ratio(figures, name, quantity):
    """None unless both that runtime and the baseline have a figure."""
    baseline = figures.get(BASELINE, {}).get(quantity)
    return figures[name][quantity] / baseline if baseline and name in figures else None


def write_ratio(figures, name, quantity):
    if name not in figures:
        return "failed"
    times = ratio(figures, name, quantity)
    if name == BASELINE or times is None or quantity in ("memory", "wake-ups"):
        return write_figure(quantity, figures[name][quantity])
    return f"{times:.2f}x"


def print_row(title, cells):
    """Of a Markdown table that also lines up in a terminal."""
    print(f"| {title:52} | " + " | ".join(f"{cell:>10}" for cell in cells) + " |", flush=True)


def print_heading(title, cells):
    print_row(title, cells)
    print("|" + "-" * 54 + "|" + "".join("-" * (max(len(cell), 10) + 1) + ":|" for cell in cells), flush=True)
