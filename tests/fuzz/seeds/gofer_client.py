from ._scripts import GOFER

SEEDS = GOFER
QUICK_RUNS = 600
