/* Passes questions about the stubs on to the stub reader. */
#include "gofer/fs/server.h"
#include "gofer/fs/stub_reader.h"

static int relay(struct request *request, const struct stub_question *question)
{
    TRY(request_parsed(request));
    struct server *server = request->server;
    if (server->stubs_fd < 0)
        return -EOPNOTSUPP;
    HOLD(&server->stubs_lock);
    TRY((int)host_write(server->stubs_fd, BYTES_OF(*question), HOST_OWN_POSITION, 0));
    uint8_t storage[sizeof(int32_t) + NINEP_PRESENT_PAGES];
    int length = TRY((int)host_read(server->stubs_fd, SPAN_OF(storage), HOST_OWN_POSITION, 0));
    struct reader answer = reader_make(bytes_make(storage, (size_t)length));
    TRY((int32_t)read_u32(&answer));
    write_bytes(&request->reply, answer.rest);
    return answer.failed ? -EIO : 0;
}

int serve_residence(struct request *request)
{
    return relay(request, &(struct stub_question){.type = NINEP_X_RESIDENCE,
                                                  .stub = read_u32(&request->body)});
}

int serve_present(struct request *request)
{
    struct stub_question question = {.type = NINEP_X_PRESENT, .stub = read_u32(&request->body)};
    question.address = read_u64(&request->body);
    question.count = read_u32(&request->body);
    return relay(request, &question);
}

int serve_own_pages(struct request *request)
{
    struct stub_question question = {.type = NINEP_X_OWN_PAGES, .stub = read_u32(&request->body)};
    question.address = read_u64(&request->body);
    question.count = read_u64(&request->body) - question.address;
    return relay(request, &question);
}
