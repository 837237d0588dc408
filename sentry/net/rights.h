/*
 * Files in a message on a Unix socket.
 *
 * Putting a file may block, and may close a socket that holds more messages. So a message's files
 * are only set aside when it goes, and rights_flush puts them in a loop where that is safe.
 */
#pragma once

#include "sentry/net/socket.h"

struct rights {
    struct refcount references;
    struct network *network;
    struct user_flights *charged_to;
    struct list_link held_link;
    struct list_link discarded_link;
    size_t count;
    struct file *files[];
};

/* Makes room for `more` files in rights that are not yet shared, or NULL. */
int rights_reserve(struct network *network, struct rights **rights, size_t more);

/* Counts the files against the caller's RLIMIT_NOFILE, or gives -ETOOMANYREFS. May block. */
int rights_charge(struct rights *rights);

struct rights *rights_take(struct rights *rights);

/* Never blocks. Call rights_flush before returning to the guest. */
void rights_put(struct rights *rights);

/* The message has entered the holder's queue, or has left it. Both accept NULL. */
void rights_enqueue(struct rights *rights, struct socket *holder);
void rights_dequeue(struct rights *rights);

/* The rest may block. */
void rights_flush(struct network *network);

/* Closes the sockets that nothing holds but messages in each other's queues. */
void rights_collect(struct network *network);

/* After a Unix socket has closed: flushes, and collects as often as stays cheap. */
void rights_note_close(struct network *network);
