/*
 * Keeps the caches true. The Gofer watches every directory that it describes, and the Sentry reads
 * the events itself, so a change that the host has finished is seen by the next walk. Nothing here
 * blocks.
 *
 * Events do not say who caused them. Those about names are ours if we expected them. Those about
 * attributes can be merged with the host's, so they always make the attributes stale.
 */
#pragma once

#include <sys/inotify.h>

#include "sentry/fs/gofer/node.h"

/* Applies every event so far. May release nodes. */
void events_drain(struct gofer *gofer);

void events_begin_watch(struct node *node, uint32_t watch);
void events_end_watch(struct node *node);

/* From now on, reads events as they come, for the guest's inotify. */
int events_listen(struct gofer *gofer);

/* Covers one name for the length of a request. */
struct expectation {
    struct list_link link;
    struct node *directory;
    struct bytes name;
    uint32_t events; /* those that the request will raise, each once */
    bool met;
    bool contested; /* some other event about the name came */
};

void expectation_begin(struct expectation *expectation, struct node *directory, struct bytes name,
                       uint32_t events);

/* Drain first, if the request raised events. */
void expectation_end(struct expectation *expectation);
#define SCOPED_EXPECTATION(name) \
    __attribute__((cleanup(expectation_end))) struct expectation name = {0}

/* The VFS reports our own changes to the guest's watches, so the host's report of them must not. */
struct node *own_change_begin(struct node *node);
void own_change_end(struct node *node);
DEFINE_OWNED(node, own_change_end);

/* Accepts NULL. The caller holds the node. */
#define SCOPED_OWN_CHANGE(changed) OWNED(node) UNIQUE(changing_) = own_change_begin(changed)
