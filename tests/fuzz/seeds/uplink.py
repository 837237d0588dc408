from ._scripts import UPLINK

SEEDS = UPLINK
QUICK_RUNS = 600
