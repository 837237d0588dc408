/*
 * Corrupt images, as inputs that libFuzzer has this module change.
 *
 * An input's first byte chooses the surroundings. If its second is '#', a script follows. Otherwise
 * come the lines that are yet to be run, a zero, and an image: a count of parts with pages, their
 * sizes, and the state. Pages are left out and runs of zeros shortened.
 */
#pragma once

#include "platform/base/codec.h"
#include "tests/unit/memory_store.h"

/* Whether it is a script. Later inputs are then made from checkpoints between its lines. */
bool forgery_learn_script(struct bytes input);

/* For what follows the zero. */
void forgery_unpack(struct reader *input, struct memory_store *store);
