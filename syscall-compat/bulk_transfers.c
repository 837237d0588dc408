/* Large reads and writes, which the sandbox makes in place once a process has made many. */
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

enum { PAGE = 4096, FILE_BYTES = 100 * PAGE, WARMING_ROUNDS = 40, VECTORS = 30 };

static uint8_t pattern[FILE_BYTES];
static uint8_t *buffer; /* as long as the file, and followed by a page that cannot be used */

static int open_warm_file(void)
{
    for (size_t index = 0; index < FILE_BYTES; index++)
        pattern[index] = (uint8_t)(index % 251 + 1);
    buffer = MUST(mmap(NULL, FILE_BYTES + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    MUST(mprotect(buffer, FILE_BYTES, PROT_READ | PROT_WRITE));
    int fd = MUST(open("file", O_RDWR | O_CREAT, 0600));
    for (int round = 0; round < WARMING_ROUNDS; round++)
        EXPECT_EQUAL(pwrite(fd, pattern, FILE_BYTES, 0), FILE_BYTES);
    return fd;
}

static void every_length_arrives_whole(void)
{
    int fd = open_warm_file();
    for (size_t pages = 4; pages <= 72; pages += 4) {
        for (size_t length = pages * PAGE - 1; length <= pages * PAGE + 1; length++) {
            memset(buffer, 0, length + 1);
            EXPECT_EQUAL(pwrite(fd, &pattern[pages], length, 1), length);
            EXPECT_EQUAL(pread(fd, buffer, length, 1), length);
            EXPECT(memcmp(buffer, &pattern[pages], length) == 0 && buffer[length] == 0);
        }
    }
}

static void many_vectors_keep_their_order(void)
{
    int fd = open_warm_file();
    struct iovec vectors[VECTORS];
    size_t total = 0;
    for (size_t index = 0; index < VECTORS; index++) {
        vectors[index] = (struct iovec){&buffer[(VECTORS - 1 - index) * 3 * PAGE], index * 400};
        total += vectors[index].iov_len;
    }
    EXPECT_EQUAL(preadv(fd, vectors, VECTORS, 0), total);
    EXPECT_EQUAL(pwritev(fd, vectors, VECTORS, FILE_BYTES), total);
    for (size_t index = 0, offset = 0; index < VECTORS; offset += vectors[index++].iov_len)
        EXPECT(memcmp(vectors[index].iov_base, &pattern[offset], vectors[index].iov_len) == 0);
    EXPECT_EQUAL(pread(fd, buffer, FILE_BYTES, FILE_BYTES), total);
    EXPECT(memcmp(buffer, pattern, total) == 0);
}

static void a_fault_ends_a_transfer_where_it_is(void)
{
    enum { GOOD = 16 * PAGE };
    int fd = open_warm_file();
    uint8_t *end = &buffer[FILE_BYTES];
    EXPECT_ERROR(read(fd, end, PAGE), EFAULT);
    EXPECT_EQUAL(read(fd, end - GOOD, GOOD + PAGE), GOOD);
    EXPECT(memcmp(end - GOOD, pattern, GOOD) == 0);
    EXPECT_ERROR(write(fd, end, PAGE), EFAULT);
    EXPECT_EQUAL(write(fd, end - GOOD, GOOD + PAGE), GOOD);
    struct iovec vectors[] = {{buffer, GOOD}, {end, PAGE}};
    EXPECT_EQUAL(readv(fd, vectors, 2), GOOD);
    EXPECT_EQUAL(lseek(fd, 0, SEEK_CUR), 3 * GOOD);
    EXPECT(memcmp(buffer, &pattern[2 * GOOD], GOOD) == 0);
}

static void a_buffer_past_the_end_of_its_file_faults(void)
{
    enum { GOOD = 16 * PAGE };
    int fd = open_warm_file();
    int other = MUST(open("other", O_RDWR | O_CREAT, 0600));
    MUST(ftruncate(other, GOOD));
    uint8_t *mapped = MUST(mmap(NULL, GOOD + PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, other, 0));
    EXPECT_EQUAL(read(fd, mapped, GOOD + PAGE), GOOD);
    EXPECT_EQUAL(write(fd, mapped, GOOD + PAGE), GOOD);
    EXPECT_EQUAL(pread(fd, buffer, GOOD, GOOD), GOOD);
    EXPECT(memcmp(buffer, pattern, GOOD) == 0);
}

TEST_MAIN(CASE(every_length_arrives_whole), CASE(many_vectors_keep_their_order),
          CASE(a_fault_ends_a_transfer_where_it_is), CASE(a_buffer_past_the_end_of_its_file_faults))
