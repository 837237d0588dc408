from ._scripts import KERNEL, interrupted

SEEDS = KERNEL + [interrupted(script, b"restore", 7) for script in KERNEL]
QUICK_RUNS = 600
