#include "sentry/syscalls/capabilities.h"

#include <linux/prctl.h>
#include <linux/securebits.h>

#include "abi/linux/system.h"
#include "sentry/core/usercopy.h"
#include "sentry/kernel/privileges.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

static int install(struct task *task, struct capability_sets sets, uint32_t secure_bits)
{
    OWNED(credentials) credentials = credentials_copy(task->caller.credentials);
    if (!credentials)
        return -ENOMEM;
    credentials->capabilities = sets;
    credentials->secure_bits = secure_bits;
    privileges_install(task, credentials);
    return 0;
}

/* Gives the size of the data that goes with it. An unknown version is replaced by ours. */
static int read_header(uaddr address, struct linux_capability_header *header)
{
    TRY(COPY_IN(*header, address));
    if (header->version == _LINUX_CAPABILITY_VERSION_1)
        return sizeof(struct linux_capability_data);
    if (header->version == _LINUX_CAPABILITY_VERSION_2 ||
        header->version == _LINUX_CAPABILITY_VERSION_3)
        return 2 * sizeof(struct linux_capability_data);
    uint32_t version = _LINUX_CAPABILITY_VERSION_3;
    TRY(COPY_OUT(address, version));
    return -EINVAL;
}

int64_t sys_capget(struct task *task, uaddr header_address, uaddr to)
{
    struct linux_capability_header header;
    int size = read_header(header_address, &header);
    if (uaddr_is_null(to) && size != -EFAULT)
        return 0;
    TRY(size);
    if (header.tid < 0)
        return -EINVAL;
    struct task *target = header.tid ? kernel_find_task(task->kernel, header.tid) : task;
    if (!target)
        return -ESRCH;
    struct capability_sets sets = target->caller.credentials->capabilities;
    struct linux_capability_data data[2] = {
        {(uint32_t)sets.effective, (uint32_t)sets.permitted, (uint32_t)sets.inheritable},
        {sets.effective >> 32, sets.permitted >> 32, sets.inheritable >> 32},
    };
    return copy_out(to, bytes_up_to(BYTES_OF(data), (size_t)size));
}

static uint64_t join_halves(uint32_t low, uint32_t high)
{
    return ((uint64_t)high << 32 | low) & CAPABILITY_ALL;
}

int64_t sys_capset(struct task *task, uaddr header_address, uaddr from)
{
    struct linux_capability_header header;
    int size = TRY(read_header(header_address, &header));
    if (header.tid != 0 && header.tid != task->tid)
        return -EPERM;
    struct linux_capability_data data[2] = {0};
    TRY(copy_in(span_up_to(SPAN_OF(data), (size_t)size), from));

    struct capability_sets old = task->caller.credentials->capabilities;
    struct capability_sets sets = old;
    sets.effective = join_halves(data[0].effective, data[1].effective);
    sets.permitted = join_halves(data[0].permitted, data[1].permitted);
    sets.inheritable = join_halves(data[0].inheritable, data[1].inheritable);
    sets.ambient &= sets.permitted & sets.inheritable;
    uint64_t addable =
        old.bounding & (caller_capable(CAP_SETPCAP) ? CAPABILITY_ALL : old.permitted);
    if ((sets.inheritable & ~(old.inheritable | addable)) || (sets.permitted & ~old.permitted) ||
        (sets.effective & ~sets.permitted))
        return -EPERM;
    return install(task, sets, task->caller.credentials->secure_bits);
}

static int control_ambient(struct task *task, const uint64_t arguments[4])
{
    struct capability_sets sets = task->caller.credentials->capabilities;
    uint32_t secure_bits = task->caller.credentials->secure_bits;
    if (arguments[1] > CAPABILITY_LAST || arguments[2] || arguments[3])
        return -EINVAL;
    uint64_t bit = CAPABILITY_BIT(arguments[1]);
    switch (arguments[0]) {
    case PR_CAP_AMBIENT_IS_SET:
        return (sets.ambient & bit) != 0;
    case PR_CAP_AMBIENT_RAISE:
        if (!(sets.permitted & sets.inheritable & bit) ||
            (secure_bits & SECBIT_NO_CAP_AMBIENT_RAISE))
            return -EPERM;
        sets.ambient |= bit;
        break;
    case PR_CAP_AMBIENT_LOWER:
        sets.ambient &= ~bit;
        break;
    case PR_CAP_AMBIENT_CLEAR_ALL:
        if (arguments[1])
            return -EINVAL;
        sets.ambient = 0;
        break;
    default:
        return -EINVAL;
    }
    return install(task, sets, secure_bits);
}

/* A lock is the bit above the one that it fixes, and cannot be undone. */
static bool secure_bits_may_become(uint32_t old, uint64_t bits)
{
    uint32_t locks = old & SECURE_ALL_LOCKS;
    return !((old ^ bits) & (locks | locks >> 1)) &&
           !(bits & ~(uint64_t)(SECURE_ALL_BITS | SECURE_ALL_LOCKS));
}

int capabilities_control(struct task *task, int option, const uint64_t arguments[4])
{
    struct capability_sets sets = task->caller.credentials->capabilities;
    uint32_t bits = task->caller.credentials->secure_bits;
    uint64_t value = arguments[0];
    switch (option) {
    case PR_CAPBSET_READ:
        return value > CAPABILITY_LAST ? -EINVAL : (sets.bounding & CAPABILITY_BIT(value)) != 0;
    case PR_CAPBSET_DROP:
        if (!caller_capable(CAP_SETPCAP))
            return -EPERM;
        if (value > CAPABILITY_LAST)
            return -EINVAL;
        sets.bounding &= ~CAPABILITY_BIT(value);
        return install(task, sets, bits);
    case PR_GET_SECUREBITS:
        return (int)bits;
    case PR_SET_SECUREBITS:
        if (!secure_bits_may_become(bits, value) || !caller_capable(CAP_SETPCAP))
            return -EPERM;
        return install(task, sets, (uint32_t)value);
    case PR_GET_KEEPCAPS:
        return (bits & SECBIT_KEEP_CAPS) != 0;
    case PR_SET_KEEPCAPS:
        if (value > 1)
            return -EINVAL;
        if (bits & SECBIT_KEEP_CAPS_LOCKED)
            return -EPERM;
        return install(task, sets, value ? bits | SECBIT_KEEP_CAPS : bits & ~SECBIT_KEEP_CAPS);
    case PR_CAP_AMBIENT:
        return control_ambient(task, arguments);
    default:
        return -EINVAL;
    }
}
