/*
 * Terminal settings as the guest passes them. The flags, indexes and requests are the kernel's, so
 * a file that includes this cannot also include the C library's <termios.h> or <sys/ioctl.h>.
 */
#pragma once

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <stdint.h>

enum { LINUX_CONTROL_CHARACTERS = 19, LINUX_OLD_CONTROL_CHARACTERS = 8 };

/* TCGETS */
struct linux_termios {
    uint32_t input, output, control, local;
    uint8_t discipline;
    uint8_t characters[LINUX_CONTROL_CHARACTERS];
};
_Static_assert(sizeof(struct linux_termios) == 36, "termios");

/* TCGETS2 */
struct linux_termios2 {
    struct linux_termios modes;
    uint32_t input_speed, output_speed;
};
_Static_assert(sizeof(struct linux_termios2) == 44, "termios2");

/* TCGETA */
struct linux_termio {
    uint16_t input, output, control, local;
    uint8_t discipline;
    uint8_t characters[LINUX_OLD_CONTROL_CHARACTERS];
    uint8_t padding;
};
_Static_assert(sizeof(struct linux_termio) == 18, "termio");

struct linux_winsize {
    uint16_t rows, columns, width_pixels, height_pixels;
};
_Static_assert(sizeof(struct linux_winsize) == 8, "winsize");
