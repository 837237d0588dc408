/* A saved review: as a file, and as changes that are shown and then applied to a small tree. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "platform/base/table.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/review/apply.h"
#include "runsc-shim/review/show.h"
#include "tests/fuzz/fuzz.h"

enum { WALK_DESCRIPTORS = 16 };

static uint64_t digest;
static uint64_t outside;

static int add_to_digest(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)kind, (void)place;
    uint64_t facts[] = {status->st_ino, status->st_mode,
                        S_ISDIR(status->st_mode) ? 0 : (uint64_t)status->st_size};
    digest += table_hash(table_hash(0, bytes_of_string(path)), BYTES_OF(facts));
    return 0;
}

static uint64_t digest_of(const char *top)
{
    digest = 0;
    CHECK(nftw(top, add_to_digest, WALK_DESCRIPTORS, FTW_PHYS) == 0);
    return digest;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void fuzz_set_up(void)
{
    CHECK(freopen("/dev/null", "w", stdout) && mkdir("outside", 0755) == 0);
    fuzz_write_file("outside/file", bytes_of_string("outside"));
    outside = digest_of("outside");
}

static void plant_tree(void)
{
    CHECK(mkdir("top", 0755) == 0 && mkdir("top/folder", 0755) == 0);
    CHECK(symlink("../outside", "top/door") == 0 && link("outside/file", "top/twin") == 0);
    fuzz_write_file("top/file", bytes_of_string("old"));
    fuzz_write_file("top/folder/file", bytes_of_string("old"));
}

/* A Sentry could read these times, through links too, and an input cannot know them. */
static void claim_true_times(struct change_set *set, int top)
{
    for (size_t index = 0; index < set->count; index++) {
        struct stat status;
        if (fstatat(top, set->changes[index].path, &status, AT_SYMLINK_NOFOLLOW) == 0)
            set->changes[index].old_changed = status.st_ctim;
    }
}

static void show_and_apply(struct saved_review *review)
{
    struct shown_changes shown = {&review->set, "id", "/top", "top"};
    show_list(&shown);
    CHECK(show_json(&shown) == 0);
    plant_tree();
    SCOPED_FD top = open("top", O_PATH | O_CLOEXEC);
    claim_true_times(&review->set, top);
    uint64_t before = digest_of("top");
    if (review_apply(review, top, false) < 0)
        CHECK(digest_of("top") == before);
    CHECK(nftw("top", remove_entry, WALK_DESCRIPTORS, FTW_PHYS | FTW_DEPTH) == 0);
    CHECK(digest_of("outside") == outside);
}

void fuzz_one(struct bytes input)
{
    SCOPED_SAVED_REVIEW(whole);
    bool is_refused = saved_review_parse(&whole, input) < 0;
    CHECK(is_refused == (failure_status() < 0));
    failure_forget();

    SCOPED_SAVED_REVIEW(review);
    review.directory = "top";
    review.started.tv_sec = INT64_MAX;
    if (changes_parse(&review.set, input) == 0)
        show_and_apply(&review);
    failure_forget();
}
