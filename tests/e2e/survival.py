"""Real programs, checkpointed at random moments of their work. ROUNDS and SEED are in the environment."""
import os
import random
import select
import textwrap
import time

from bundle import bind
from e2e.checkpoints import CheckpointTest
from e2e.network import lend_programs

SEED = int(os.environ.get("SEED", 1))


class Survival(CheckpointTest):
    """Each guest does its job once for each line that it reads, and prints one line."""

    rounds = int(os.environ.get("ROUNDS", 50))

    def setUp(self):
        super().setUp()
        lend_programs(self.bundle)
        self.process["env"] = ["PATH=/usr/bin:/bin", "HOME=/tmp", "TERM=dumb"]

    def set_python(self, source):
        self.process["args"] = ["python3", "-uc", textwrap.dedent(source)]

    def survive(self, answer):
        """A round counts only if the job had not ended when it was saved."""
        self.start()
        began = time.monotonic()
        self.say("\n")
        self.assertEqual(self.expect("\n"), f"{answer}\n")
        duration, chance, counted = time.monotonic() - began, random.Random(SEED), 0
        for _ in range(10 * self.rounds + 50):
            self.say("\n")
            time.sleep(chance.uniform(0, duration))
            self.checkpoint()
            had_ended = bool(select.select([self.output], [], [], 0)[0])
            duration *= 0.8 if had_ended else 1.02
            counted += not had_ended
            self.restore()
            self.assertEqual(self.expect("\n"), f"{answer}\n", f"after {counted} rounds")
            if counted == self.rounds:
                return
        self.fail(f"only {counted} checkpoints came before the job had ended")

    def test_python_with_threads_and_numpy(self):
        self.set_python("""
            import concurrent.futures, sys, numpy
            def work(scale):
                row = numpy.arange(200.0)
                return int((numpy.outer(row, row) @ numpy.full((200, 200), scale)).sum())
            with concurrent.futures.ThreadPoolExecutor(4) as pool:
                print("ready")
                for _ in sys.stdin:
                    print(sum(pool.map(work, range(100))))
            """)
        self.survive(sum(range(200)) ** 2 * 200 * sum(range(100)))

    def test_bash_on_a_terminal(self):
        self.set_python(r"""
            import os, pty, re, sys
            child, master = pty.fork()
            if child == 0:
                os.execlp("bash", "bash", "--norc", "-i")
            def ask(line):
                os.write(master, line.encode() + b'; echo "<$?:$sum>"\n')
                seen = b""
                while not (found := re.search(rb"<(\d+):(\d*)>", seen)):
                    seen += os.read(master, 4096)
                return int(found[1]), int(found[2] or 0)
            print("ready")
            for _ in sys.stdin:
                ask("sum=0; sleep 1000 & kill -STOP %%")
                for number in range(20):
                    ask(f"sum=$((sum + $(seq {number} | tr -cd '\\n' | wc -c))); sleep 0.001 | cat")
                print(*ask("kill -KILL %%; wait %%; test -t 0"))
            """)
        self.survive(f"0 {sum(range(20))}")

    def test_redis_with_a_client(self):
        # Debian's server is this program under another name, in a package that would start it.
        (self.bundle.rootfs / "bin/redis-server").symlink_to("/usr/bin/redis-check-rdb")
        self.set_script("""
            redis-server --dir /tmp --appendonly yes >/dev/null &
            until redis-cli ping >/dev/null 2>&1; do sleep 0.05; done; echo ready
            while read line; do
                { echo del count list; echo bgsave; seq 100 | sed 's/.*/incrby count &\\nrpush list &/'; } |
                    redis-cli >/dev/null
                echo $(redis-cli get count) $(redis-cli llen list)
            done""")
        self.survive(f"{sum(range(101))} 100")

    def test_make_with_two_jobs(self):
        project = self.bundle.path / "project"
        project.mkdir()
        self.config["mounts"].append(bind(project, "/project"))
        self.process["cwd"] = "/project"
        for number in range(6):
            (project / f"part{number}.c").write_text(
                f"#include <stdio.h>\nextern int sum;\n"
                f"__attribute__((constructor)) static void add(void) {{ sum += {number}; }}\n")
        (project / "main.c").write_text('#include <stdio.h>\nint sum;\nint main(void) { printf("%d\\n", sum); }\n')
        (project / "Makefile").write_text("main: $(patsubst %.c,%.o,$(wildcard *.c))\n")
        self.set_script("echo ready; while read line; do rm -f main *.o; make -s -j2 CC=gcc </dev/null && ./main; done")
        self.survive(sum(range(6)))
