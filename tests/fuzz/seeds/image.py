from ._scripts import SURROUNDED

SEEDS = [bytes([surroundings]) + b"#\n" + script for surroundings, scripts in enumerate(SURROUNDED)
         for script in scripts]
MAX_LENGTH = 16384
OPTIONS = ["-use_counters=0", "-entropic=0"]  # each place at which a load can fail has counts of its own
QUICK_RUNS = 400
