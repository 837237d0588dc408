/* The keeper's own process, and what it shares with the stand-in that starts it. */
#pragma once

#include "runsc-shim/policy/keeper.h"

/* Replies on `report` once it is set up, then serves until the network Gofer ends. */
_Noreturn void keeper_main(struct keeper *keeper, int report);

/* Sends the recorded failure for a negative `result`, and forgets it. */
void keeper_reply(int connection, int result, struct bytes more);

/* Between two of the keeper, the guard and the proxy. */
int keeper_make_link(int *one, int *other);

/* The certificates by which the proxy verifies servers. */
const char *keeper_roots_path(const struct keeper *keeper);
int keeper_open_roots(struct keeper *keeper);
