"""The fuzzers' first inputs. Each has a module of its name here, which gives:

SEEDS       a list of inputs
WORDS       optionally, bytes worth inserting
MAX_LENGTH  optionally, the longest input
OPTIONS     optionally, more of libFuzzer's
QUICK_RUNS  optionally, how many executions the short pass makes: about three seconds' worth
"""
import json
import re
import struct


def pieces(*parts):
    """An input for fuzz_read_piece."""
    return b"".join(struct.pack("<H", len(part)) + part for part in parts)


def turns(first, *parts):
    """One byte, then pieces that each follow a byte of their own. Each part is a pair of those."""
    return bytes([first]) + b"".join(bytes([byte]) + pieces(part) for byte, part in parts)


def words_of(value):
    """The keys and strings of a JSON value, as they are written."""
    return sorted({word.encode() for word in re.findall(r'"[^"\\]*"', json.dumps(value))})
