"""Many containers and execs under Docker must all succeed, and leave nothing behind."""
import collections
import concurrent.futures
import contextlib
import os
import time
from pathlib import Path

from engines.case import EngineTest
from testbed import CGROUPS, runtime, succeed, wait_until
from testbed.engines import Docker

CYCLES, EXECS, AT_ONCE = 200, 1000, 20


def processes():
    """The name and the number of descriptors of each, by pid."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found[int(folder.name)] = (folder / "comm").read_text().strip(), len(os.listdir(folder / "fd"))
    return found


def inventory():
    """The engine's own descriptors come and go with its connections, so only the runtime's count."""
    found = processes().values()
    return {"processes": collections.Counter(name for name, _ in found if name != "runsc-c-guest"),
            "descriptors": sorted(entry for entry in found if entry[0].startswith("runsc-c") and
                                  entry[0] != "runsc-c-guest"),
            "mounts": sorted(line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()),
            "cgroups": sorted(folder for folder, _, _ in os.walk(CGROUPS)),
            "state": sorted(Docker.state_root.rglob("*"))}


class Churn(EngineTest):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.engine = cls.enterClassContext(Docker())

    def repeat(self, what, count, action):
        """`action` gives the output of a program that echoes its number."""
        for _ in range(2):  # the first make folders that are kept, and fill caches
            action(0)
        before = inventory()
        start = time.monotonic()
        with concurrent.futures.ThreadPoolExecutor(AT_ONCE) as pool:
            self.assertEqual(list(pool.map(action, range(count))), [f"{number}\n" for number in range(count)])
        print(f"\n{count} {what}, {AT_ONCE} at a time, in {time.monotonic() - start:.1f} s", flush=True)
        with contextlib.suppress(AssertionError):
            wait_until(lambda: inventory() == before)
        self.assertEqual(inventory(), before)

    def test_run_and_remove(self):
        self.repeat("run-and-remove cycles", CYCLES, lambda number: self.output_of(f"echo {number}"))
        self.assertEqual([name for name, _ in processes().values() if name.startswith("runsc-c")], [])

    def test_exec(self):
        identity = self.start(script="echo ready; exec sleep 100000")
        self.repeat("execs", EXECS, lambda number: self.execute(f"echo {number}"))
        self.assertEqual(len(succeed(runtime(), "--root", Docker.state_root, "ps", identity).splitlines()), 2)
        self.assertLess([name for name, _ in processes().values()].count("runsc-c-guest"), AT_ONCE)
