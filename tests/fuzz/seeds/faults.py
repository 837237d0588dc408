from ._scripts import SURROUNDED


def first_half(script):
    return script[:script.index(b"\n", len(script) // 2) + 1]


SEEDS = [bytes([surroundings]) + script for surroundings, scripts in enumerate(SURROUNDED)
         for script in (b"", *scripts, *(first_half(script) + b"restore\n" for script in scripts[1::24]))]
QUICK_RUNS = 0
HANG_SECONDS = 300  # an input is run hundreds of times
