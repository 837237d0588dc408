# shellcheck shell=bash
# A program is compiled and run, and its runtime recognises an overflow of the stack.
rustc --edition 2021 -C incremental=cache main.rs -o squares
expect 385 ./squares
expect_status 134 ./squares overflow 2>message
contains message "thread 'main' has overflowed its stack"
