/*
 * The name servers that a policy's lookups go to: those in the container's /etc/resolv.conf at its
 * start, unless a guest put them there. When a run has changed them, an extended attribute that no
 * guest can reach records what they were, and later runs go by that until the host names others.
 */
#pragma once

#include <netinet/in.h>

#include "runsc-shim/policy/guest_path.h"

enum { RESOLVERS_MAX = 3 };

/* Addresses, with commas between. */
struct resolver_list {
    char text[RESOLVERS_MAX * INET6_ADDRSTRLEN];
};

/* A part of a container's state. The lists are empty until resolvers_choose. */
struct resolvers {
    struct guest_path file;
    uint32_t inode; /* of the file's base, which bears the attribute; zero until then */
    struct resolver_list found;
    struct resolver_list chosen;
};

void resolvers_locate(struct resolvers *resolvers, const struct config *config);
void resolvers_load(struct resolvers *resolvers, struct json object);
void resolvers_save(const struct resolvers *resolvers, cJSON *object);

/* Call the first before the guest runs, and the second once it has ended. */
void resolvers_choose(struct resolvers *resolvers);
void resolvers_record_change(const struct resolvers *resolvers);

/* Checks the value of --resolvers. */
int resolvers_check(const char *list);
