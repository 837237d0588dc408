/* The guard without a policy: everything passes but cloud metadata addresses and host sockets. */
#include "gofer/net/guard.h"

size_t guard_descriptors(const struct guard_config *config, int kept[GUARD_DESCRIPTORS_MAX])
{
    (void)config, (void)kept;
    return 0;
}

int guard_create(const struct guard_config *config, struct guard_owner *owner, struct guard **created)
{
    (void)owner;
    CHECK(!config);
    *created = NULL;
    return 0;
}

enum passage guard_admit(struct guard *guard, const struct flow *flow)
{
    static const struct ip_address metadata[] = {
        IPV4_INITIALIZER(169, 254, 169, 254), IPV4_INITIALIZER(169, 254, 170, 2),
        IPV4_INITIALIZER(100, 100, 100, 200), {{0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54}}};
    (void)guard;
    for (size_t index = 0; index < ARRAY_LENGTH(metadata); index++) {
        if (ip_equal(flow->peer.address, metadata[index]))
            return PASSAGE_DENIED;
    }
    return PASSAGE_DIRECT;
}

bool guard_still_allows(struct guard *guard, const struct flow *flow, enum passage passage)
{
    return guard_admit(guard, flow) == passage;
}

void guard_note_end(struct guard *guard, const struct flow *flow, uint64_t sent, uint64_t received)
{
    (void)guard, (void)flow, (void)sent, (void)received;
}

void guard_carry(struct guard *guard, const struct flow *flow, int guest, int upstream)
{
    (void)guard, (void)flow, (void)guest, (void)upstream;
    CHECK(false);
}

void guard_query(struct guard *guard, const struct flow *flow, uint64_t token, struct bytes query)
{
    (void)guard, (void)flow, (void)token, (void)query;
    CHECK(false);
}

bool guard_admit_host_socket(struct guard *guard, const struct flow *flow, const char *path)
{
    (void)guard, (void)flow, (void)path;
    return false;
}
