from ._scripts import GOFER, KERNEL, UPLINK


def first_half(script):
    return script[:script.index(b"\n", len(script) // 2) + 1]


SEEDS = [bytes([surroundings]) + script for surroundings, scripts in enumerate((KERNEL, GOFER, UPLINK))
         for script in (b"", *scripts, *(first_half(script) + b"restore\n" for script in scripts[4::12]))]
QUICK_RUNS = 0
HANG_SECONDS = 300  # an input is run hundreds of times
