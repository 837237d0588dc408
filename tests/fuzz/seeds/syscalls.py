from ._scripts import KERNEL

SEEDS = KERNEL
QUICK_RUNS = 600
