/* The stub and the vDSO as built, which embed.c turns into C. */
#pragma once

#include "platform/base/bytes.h"

extern const struct bytes stub_image; /* its one segment */
extern const struct bytes vdso_image; /* the whole ELF file */

extern const uint64_t stub_boot_address;
extern const uint64_t stub_call_entry_address;
extern const uint64_t stub_restorer_address;
extern const uint64_t stub_signal_address;
