from ._scripts import GOFER, KERNEL, UPLINK

SEEDS = [bytes([surroundings]) + b"#\n" + script for surroundings, scripts in enumerate((KERNEL, GOFER, UPLINK))
         for script in scripts]
MAX_LENGTH = 65536
QUICK_RUNS = 400
