# shellcheck shell=sh
for number in $(seq 8); do
    python3 -c "import argparse, asyncio, json, numpy; print(numpy.arange($number + 1).sum())"
done | tail -n 1
