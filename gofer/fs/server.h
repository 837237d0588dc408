/* The 9P server: what its channels share, and the requests that they carry. */
#pragma once

#include <errno.h>

#include "gofer/fs/files.h"

struct quota {
    uint64_t limit; /* in bytes; zero for none */
    uint64_t used;
    pthread_mutex_t lock;
};

struct server {
    struct fid **exports; /* NULL where a mount has no source */
    size_t export_count;
    int events_fd; /* inotify; or a negative errno */
    int stubs_fd;  /* the link to the stub reader; or -1 */
    pthread_mutex_t stubs_lock;
    struct ownership ownership;
    struct quota quota;
    struct fid_table fids;

    /* Negotiated on any channel for all of them. */
    _Atomic uint32_t message_bytes; /* zero until then */
    _Atomic bool extended;
};

/* Serves requests until the client hangs up or sends a malformed one, then closes `fd`. */
void channel_serve(struct server *server, int fd);

/* `descriptors` is an array of at most NINEP_DONATIONS. */
int channel_send(int fd, struct bytes rest, struct bytes descriptors);

/* A handler reads its whole body and calls request_parsed before it does anything. */
struct request {
    struct server *server;
    struct reader body;
    struct writer reply;
    bool malformed;
    int donations[NINEP_DONATIONS];
    size_t donation_count;

    /* Private. */
    int refusal;
    struct fid *held[2];
    size_t held_count;
};

/* These read the next field. What is wrong with its value comes out of request_parsed. */
struct fid *request_fid(struct request *request); /* borrowed */
struct name request_name(struct request *request);
struct name request_name_or_none(struct request *request);
struct name request_xattr_name(struct request *request);

int request_parsed(struct request *request);

/* Takes `fd` and sends it with the reply. */
void request_donate(struct request *request, int fd);

/* Each gives a negative errno for an error reply, and marks a type that it lacks as malformed. */
int serve_plain(struct request *request, uint8_t type);
int serve_plain_contents(struct request *request, uint8_t type);
int serve_extended(struct request *request, uint8_t type);

int serve_residence(struct request *request);
int serve_present(struct request *request);
int serve_own_pages(struct request *request);
int serve_allowance(struct request *request);

/* Charges the quota for a request before it is served, whether or not it will succeed. */
int quota_admit(struct request *request, uint8_t type);

/* For plain replies. */
void write_qid(struct writer *writer, uint32_t mode, uint64_t inode);

/* Sets the extended attribute that was written to a fid, if one was. */
int finish_staged_xattr(struct fid *fid);
