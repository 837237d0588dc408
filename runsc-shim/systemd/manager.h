/*
 * Requests to systemd about one transient unit. libsystemd is loaded by the first, so that a
 * command which makes none does not pay for it.
 */
#pragma once

#include <systemd/sd-bus.h>

#include "platform/base/bytes.h"

enum unit_action { UNIT_START, UNIT_CHANGE, UNIT_STOP };

struct unit_request {
    enum unit_action action;
    const char *unit;
    sd_bus *bus;
    sd_bus_message *message;
    int error; /* the first in building the message */
};

void unit_request_free(struct unit_request *request);
#define SCOPED_UNIT_REQUEST(name) \
    __attribute__((cleanup(unit_request_free))) struct unit_request name = {0}

/* Reaches the calling user's manager, or the system's. */
int unit_request_begin(struct unit_request *request, enum unit_action action, const char *unit,
                       bool of_user);

/* These add a property, which a request to stop cannot have. */
void unit_set_string(struct unit_request *request, const char *name, const char *value);
void unit_set_flag(struct unit_request *request, const char *name, bool value);
void unit_set_number(struct unit_request *request, const char *name, uint64_t value);
void unit_set_bytes(struct unit_request *request, const char *name, struct bytes value);
void unit_set_process(struct unit_request *request, pid_t pid);
void unit_set_for_device(struct unit_request *request, const char *name, const char *device,
                         uint64_t value);

/* Returns once systemd has done it. Stopping a unit that is gone succeeds. */
int unit_request_send(struct unit_request *request);
