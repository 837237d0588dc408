"""Runs in the sandbox. It is checkpointed as it waits for its input, which in each clone is one program."""
import random
import sys

import numpy
import numpy.random

print("ready", flush=True)
program = sys.stdin.read()
# Every clone has the image's memory, so it would also draw the image's numbers.
random.seed()
numpy.random.seed()
exec(compile(program, "<request>", "exec"), {"__name__": "__main__", "np": numpy})
