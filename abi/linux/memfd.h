/* What Linux has added to memory files since the C library's headers were written. */
#pragma once

enum {
    LINUX_MFD_NOEXEC_SEAL = 0x8,
    LINUX_MFD_EXEC = 0x10,
    LINUX_SEAL_EXEC = 0x20,
    LINUX_MEMFD_NAME_MAX = 249,
};
