/* Building and reading control messages (abi/wire/control.h), for both of their ends. */
#pragma once

#include "abi/wire/control.h"
#include "platform/base/codec.h"
#include "platform/base/text.h"

void control_add_u8(struct text *body, uint8_t value);
void control_add_u32(struct text *body, uint32_t value);
void control_add_u64(struct text *body, uint64_t value);
void control_add_string(struct text *body, const char *string);

/* Appends a whole message. */
void control_frame(struct text *message, enum control_type type, struct bytes body);

/* Borrows the next string. A malformed one fails the reader and reads as empty. */
const char *control_read_string(struct reader *reader);

/* A list's count, which is zero and fails the reader if that many items cannot follow. */
uint32_t control_read_count(struct reader *reader);

/* A message as it arrives. Zeroed is ready to receive one. */
struct control_message {
    struct control_header header;
    uint8_t *body;
    size_t received;                          /* of the header and the body together */
    int descriptors[CONTROL_DESCRIPTORS_MAX]; /* whoever takes one leaves -1 */
    size_t descriptor_count;
};

/*
 * Receives the rest of a message, with recvmsg's `flags`. After -EAGAIN it can be called again.
 * Gives -ECONNRESET at the end of the connection, and -EPROTO for a body over `limit`.
 */
int control_receive(int connection, struct control_message *message, size_t limit, int flags);

/* Closes the descriptors that nobody took, and makes the message ready for another. */
void control_message_clear(struct control_message *message);

#define SCOPED_MESSAGE(name) \
    __attribute__((cleanup(control_message_clear))) struct control_message name = {0}

static inline struct reader control_body(const struct control_message *message)
{
    return reader_make(bytes_make(message->body, message->header.body_size));
}
