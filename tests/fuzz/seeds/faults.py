from ._scripts import GOFER, KERNEL, UPLINK

SEEDS = [bytes([surroundings]) + script for surroundings, scripts in enumerate((KERNEL, GOFER, UPLINK))
         for script in (b"", *scripts)]
QUICK_RUNS = 0
HANG_SECONDS = 300  # an input is run hundreds of times
