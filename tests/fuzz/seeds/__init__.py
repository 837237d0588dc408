"""The fuzzers' first inputs. Each has a module of its name here, which gives:

SEEDS       a list of inputs
WORDS       optionally, bytes worth inserting
MAX_LENGTH  optionally, the longest input
QUICK_RUNS  optionally, how many executions the short pass makes: about three seconds' worth
"""
import struct


def pieces(*parts):
    """An input for fuzz_read_piece."""
    return b"".join(struct.pack("<H", len(part)) + part for part in parts)
