/*
 * An image as a fuzzer's input: a count of parts with pages, their sizes, and then the state. Pages
 * are left out and runs of zeros shortened, so that mutations land where they matter.
 */
#pragma once

#include "platform/base/codec.h"
#include "tests/unit/memory_store.h"

void image_pack(const struct memory_store *store, struct writer *writer);
void image_unpack(struct reader *input, struct memory_store *store);
