#include "runsc-shim/systemd/manager.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "runsc-shim/failure.h"

#define LIBRARY "libsystemd.so.0"
#define SERVICE "org.freedesktop.systemd1"
#define OBJECT "/org/freedesktop/systemd1"
#define INTERFACE SERVICE ".Manager"

/* The library's functions are not among those that control-flow integrity knows. */
#ifdef __clang__
#define CALLS_LIBRARY __attribute__((no_sanitize("cfi-icall")))
#else
#define CALLS_LIBRARY
#endif

enum { PATIENCE_MICROSECONDS = 60 * 1000 * 1000 };

#define FUNCTIONS(X)           \
    X(call)                    \
    X(close_unref)             \
    X(error_free)              \
    X(match_signal)            \
    X(message_append)          \
    X(message_append_array)    \
    X(message_close_container) \
    X(message_is_signal)       \
    X(message_new_method_call) \
    X(message_open_container)  \
    X(message_read)            \
    X(message_unref)           \
    X(new)                     \
    X(open_system)             \
    X(open_user)               \
    X(process)                 \
    X(set_address)             \
    X(start)                   \
    X(wait)

#define DECLARE(name) __typeof__(sd_bus_##name) *name;
static struct {
    FUNCTIONS(DECLARE)
} library;

static int load_library(void)
{
    void *handle = dlopen(LIBRARY, RTLD_NOW);
    if (!handle)
        return fail("--systemd-cgroup needs " LIBRARY ": %s", dlerror());
    size_t missing = 0;
#define FIND(name) missing += !(library.name = dlsym(handle, "sd_bus_" #name));
    FUNCTIONS(FIND)
    return missing ? fail("--systemd-cgroup needs a newer " LIBRARY) : 0;
}

/* A host without a bus daemon still has the manager's own socket. */
CALLS_LIBRARY static int connect_directly(sd_bus **bus, bool of_user)
{
    const char *folder = of_user ? getenv("XDG_RUNTIME_DIR") : "/run";
    if (!folder)
        return -ENOENT;
    char address[PATH_MAX];
    (void)snprintf(address, sizeof(address), "unix:path=%s/systemd/private", folder);
    TRY(library.new(bus));
    TRY(library.set_address(*bus, address));
    return library.start(*bus);
}

CALLS_LIBRARY static int connect_to_manager(sd_bus **bus, bool of_user)
{
    int result = of_user ? library.open_user(bus) : library.open_system(bus);
    if (result < 0)
        result = connect_directly(bus, of_user);
    if (result < 0)
        return fail_with(-result, "--systemd-cgroup: cannot reach %s",
                         of_user ? "the user's systemd, by XDG_RUNTIME_DIR" : "systemd");
    return 0;
}

static void note(struct unit_request *request, int result)
{
    request->error = request->error ?: MIN(result, 0);
}

CALLS_LIBRARY int unit_request_begin(struct unit_request *request, enum unit_action action,
                                     const char *unit, bool of_user)
{
    static const char *const methods[] = {[UNIT_START] = "StartTransientUnit",
                                          [UNIT_CHANGE] = "SetUnitProperties",
                                          [UNIT_STOP] = "StopUnit"};
    *request = (struct unit_request){.action = action, .unit = unit};
    TRY(load_library());
    TRY(connect_to_manager(&request->bus, of_user));
    int result = library.message_new_method_call(request->bus, &request->message, SERVICE, OBJECT,
                                                 INTERFACE, methods[action]);
    if (result < 0)
        return fail_with(-result, "cannot make a request to systemd");
    if (action == UNIT_CHANGE)
        note(request, library.message_append(request->message, "sb", unit, true));
    else
        note(request, library.message_append(request->message, "ss", unit, "replace"));
    if (action != UNIT_STOP)
        note(request, library.message_open_container(request->message, 'a', "(sv)"));
    return 0;
}

CALLS_LIBRARY void unit_request_free(struct unit_request *request)
{
    if (request->message)
        library.message_unref(request->message);
    if (request->bus)
        library.close_unref(request->bus);
}

CALLS_LIBRARY void unit_set_string(struct unit_request *request, const char *name,
                                   const char *value)
{
    note(request, library.message_append(request->message, "(sv)", name, "s", value));
}

CALLS_LIBRARY void unit_set_flag(struct unit_request *request, const char *name, bool value)
{
    note(request, library.message_append(request->message, "(sv)", name, "b", value));
}

CALLS_LIBRARY void unit_set_number(struct unit_request *request, const char *name, uint64_t value)
{
    note(request, library.message_append(request->message, "(sv)", name, "t", value));
}

CALLS_LIBRARY void unit_set_bytes(struct unit_request *request, const char *name,
                                  struct bytes value)
{
    note(request, library.message_open_container(request->message, 'r', "sv"));
    note(request, library.message_append(request->message, "s", name));
    note(request, library.message_open_container(request->message, 'v', "ay"));
    note(request, library.message_append_array(request->message, 'y', value.data, value.length));
    note(request, library.message_close_container(request->message));
    note(request, library.message_close_container(request->message));
}

CALLS_LIBRARY void unit_set_process(struct unit_request *request, pid_t pid)
{
    note(request, library.message_append(request->message, "(sv)", "PIDs", "au", 1, pid));
}

CALLS_LIBRARY void unit_set_for_device(struct unit_request *request, const char *name,
                                       const char *device, uint64_t value)
{
    note(request,
         library.message_append(request->message, "(sv)", name, "a(st)", 1, device, value));
}

/* Gives 1 if the message says that the job is done. */
CALLS_LIBRARY static int hear_of_job(const struct unit_request *request, sd_bus_message *message,
                                     const char *job)
{
    uint32_t number = 0;
    const char *path = NULL, *unit = NULL, *outcome = NULL;
    if (library.message_is_signal(message, INTERFACE, "JobRemoved") <= 0 ||
        library.message_read(message, "uoss", &number, &path, &unit, &outcome) <= 0 ||
        strcmp(path, job) != 0)
        return 0;
    if (strcmp(outcome, "done") == 0)
        return 1;
    return fail("systemd's job for %s ended as \"%s\"; its journal says why", request->unit,
                outcome);
}

CALLS_LIBRARY static int await_job(const struct unit_request *request, sd_bus_message *reply)
{
    const char *job = NULL;
    int result = library.message_read(reply, "o", &job);
    while (result > 0) {
        sd_bus_message *message = NULL;
        result = library.process(request->bus, &message);
        int heard = message ? hear_of_job(request, message, job) : 0;
        library.message_unref(message);
        if (heard)
            return MIN(heard, 0);
        if (result == 0)
            result = library.wait(request->bus, PATIENCE_MICROSECONDS);
    }
    return fail_with(-result ?: ETIMEDOUT, "no word from systemd about %s", request->unit);
}

CALLS_LIBRARY int unit_request_send(struct unit_request *request)
{
    if (request->action != UNIT_STOP)
        note(request, library.message_close_container(request->message));
    if (request->action == UNIT_START)
        note(request, library.message_append(request->message, "a(sa(sv))", 0));
    if (request->action != UNIT_CHANGE)
        note(request, library.match_signal(request->bus, NULL, NULL, OBJECT, INTERFACE,
                                           "JobRemoved", NULL, NULL));
    if (request->error)
        return fail_with(-request->error, "cannot make a request about %s", request->unit);
    sd_bus_error error = {0};
    sd_bus_message *reply = NULL;
    int result =
        library.call(request->bus, request->message, PATIENCE_MICROSECONDS, &error, &reply);
    if (result >= 0)
        result = request->action == UNIT_CHANGE ? 0 : await_job(request, reply);
    else if (request->action == UNIT_STOP && error.name && strstr(error.name, "NoSuchUnit"))
        result = 0;
    else
        result = fail("systemd refused the unit %s: %s", request->unit,
                      error.message ?: strerror(-result));
    library.message_unref(reply);
    library.error_free(&error);
    return result;
}
