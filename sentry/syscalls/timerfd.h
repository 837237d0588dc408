/* Timers that are read through a descriptor. */
#pragma once

extern const struct file_kind timerfd_kind;
