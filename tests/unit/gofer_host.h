/* A real file Gofer over a scratch folder, for tests. The folder is the working directory. */
#pragma once

#include <sys/types.h>

#include "abi/wire/ninep.h"
#include "gofer/fs/gofer.h"

/* The exports. Their sources are "root", "volume", "frozen" (read-only) and the file "single". */
enum { EXPORT_ROOT, EXPORT_VOLUME, EXPORT_FROZEN, EXPORT_SINGLE };

/* Makes the sources, and beside them "outside/secret". All of it goes when the process ends. */
void scratch_enter(void);

/* Serves those sources to a container with user 1000 and no capabilities. */
struct file_gofer_config scratch_config(void);

/* Closes the Gofer's channels here. Gives what it said of its set-up: "" if that worked. */
const char *gofer_launch(struct file_gofer_config config, pid_t *pid);

/* Starts a Gofer that must come up, and gives the other ends of NINEP_CHANNELS new channels. */
pid_t gofer_start(struct file_gofer_config config, int *channels);

void put_file(const char *path, const char *content);

/* In a buffer that the next call reuses. */
const char *file_text(const char *path);
