/* runc's options for checkpoint and restore, most of which are for CRIU. */
#pragma once

#include "runsc-shim/options.h"

struct image_options {
    const char *path;
    const char *ignored_value;
    bool ignored;

    /* Refused. */
    const char *parent_path, *page_server, *status_fd;
    bool tcp_established, lazy_pages, pre_dump;
};

#define IMAGE_OPTIONS_DEFAULT ((struct image_options){.path = "checkpoint"})

/* clang-format off */
#define IMAGE_OPTIONS(given)                                                                      \
    {"image-path", 0, "DIR", "the image's folder (default: ./checkpoint)", .value = &(given).path}, \
    {"work-path", 0, "DIR", "ignored", .value = &(given).ignored_value},                          \
    {"manage-cgroups-mode", 0, "MODE", "ignored", .value = &(given).ignored_value},               \
    {"empty-ns", 0, "NAME", "ignored", .value = &(given).ignored_value},                          \
    {"auto-dedup", 0, NULL, "ignored", .flag = &(given).ignored},                                 \
    {"ext-unix-sk", 0, NULL, "ignored", .flag = &(given).ignored},                                \
    {"file-locks", 0, NULL, "ignored: locks are always kept", .flag = &(given).ignored},          \
    {"shell-job", 0, NULL, "ignored: terminals are always kept", .flag = &(given).ignored},       \
    {"tcp-established", 0, NULL, "refused", .flag = &(given).tcp_established},                    \
    {"lazy-pages", 0, NULL, "refused", .flag = &(given).lazy_pages},                              \
    {"page-server", 0, "ADDRESS", "refused", .value = &(given).page_server},                      \
    {"parent-path", 0, "DIR", "refused", .value = &(given).parent_path},                          \
    {"pre-dump", 0, NULL, "refused", .flag = &(given).pre_dump},                                  \
    {"status-fd", 0, "N", "refused", .value = &(given).status_fd}
/* clang-format on */

/* Fails on those that ask for what is not done. */
int image_options_check(const struct image_options *given);
