"""Tests that need a whole machine of their own; run_qemu.py boots one."""
