"""Shows whether any cost grows faster than the work, beside runc. It must run as root."""
import os
import sys
from dataclasses import dataclass

from bench import session
from bench.cases import CASES
from bench.containers import idle, run

CROWDED_JOBS = [case for case in CASES if case.name in ("shell", "git", "redis")]


@dataclass
class Item:
    """One of scale.c."""
    name: str
    title: str
    size: int
    folder: str = "/srv"
    group = "sizes"

    def measure(self, runtime, size):
        arguments = ["/programs/scale", self.name.removesuffix("-tmpfs"), str(size)]
        lines = run(runtime, arguments, folder=self.folder).output.splitlines()
        return {step: float(seconds) for seconds, step in (line.split(maxsplit=1) for line in lines)}


class Sandboxes(Item):
    def measure(self, runtime, size):
        return dict(zip(("start", "memory", "wake-ups"), idle(runtime, size)))


@dataclass
class Crowding:
    """Jobs with fewer processors than they could use."""
    name: str
    title: str
    options: dict
    group = "crowding"


ITEMS = [
    Item("threads", "1,000 threads", 1000),
    Item("processes", "1,000 processes", 1000),
    Item("epoll", "10,000 descriptors in one epoll", 10000),
    Item("mappings", "60,000 mappings", 60000),
    Item("folder", "100,000 files in a folder", 100000),
    Item("tree", "100,000 files in a tree", 100000),
    Item("folder-tmpfs", "100,000 files in a tmpfs folder", 100000, "/dev/shm"),
    Item("file", "A 4 GiB file", 4096),
    Sandboxes("sandboxes", "200 idle sandboxes", 200),
    Crowding("alone", "One guest on two cores", {}),
    Crowding("four-guests", "Four guests on two cores", {"copies": 4}),
    Crowding("half-core", "One guest on half a core", {"cores": 0.5}),
]


def write_cell(figures, name, quantity):
    return session.write_figure(quantity, figures[name][quantity]) if name in figures else "failed"


def compare_sizes(items, runtimes, rounds):
    """Gives whether everything ran, as does compare_crowding."""
    session.print_heading("Cost of one, at a tenth of the size and at all of it",
                          [f"{name}{part}" for name in runtimes for part in (", tenth", "")])
    complete = True
    for item in items:
        sizes = [session.take_turns(f"{item.name} at {size}", lambda runtime: item.measure(runtime, size),
                                    runtimes, rounds) for size in (item.size // 10, item.size)]
        complete &= all(len(figures) == len(runtimes) for figures in sizes)
        for step in next(iter(sizes[0].values()), []):
            session.print_row(f"{item.title}: {step}",
                              [write_cell(figures, name, step) for name in runtimes for figures in sizes])
    print()
    return complete


def compare_crowding(items, runtimes, rounds):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    session.print_heading("Wall time", runtimes)
    complete = True
    for item in items:
        for job in CROWDED_JOBS:
            figures = session.take_turns(f"{item.name}, {job.name}",
                                         lambda runtime: job.measure(runtime, **item.options), runtimes, rounds)
            complete &= len(figures) == len(runtimes)
            session.print_row(f"{item.title}: {job.name}",
                              [session.write_ratio(figures, name, "wall") for name in runtimes])
    return complete


def main():
    parser = session.make_parser(__doc__)
    parser.set_defaults(rounds=1)
    arguments = parser.parse_args()
    items = session.select(parser, arguments, ITEMS)
    complete = True
    with session.prepare(parser, arguments) as setting, session.direct_runtimes(*setting) as runtimes:
        for group, compare in ("sizes", compare_sizes), ("crowding", compare_crowding):
            if chosen := [item for item in items if item.group == group]:
                complete &= compare(chosen, runtimes, arguments.rounds)
    return int(not complete)


if __name__ == "__main__":
    sys.exit(main())
