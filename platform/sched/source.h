/*
 * How a platform that hears of guest calls has workers wait for them. Each processor has a post,
 * whose worker never leaves it, so that a call is served where it was made and no thread migrates.
 * One more worker, at POST_ANYWHERE, is free to move and is replaced when a host call holds it up.
 */
#pragma once

enum { POSTS_MAX = 64, POST_ANYWHERE = POSTS_MAX };

/* Called again and again, with the kernel lock held, which it releases to wait. */
typedef void call_listener(unsigned post, int host_thread);

/* Call it before sched_start_workers. */
void sched_set_listener(call_listener *listen);

/* Processors whose numbers are equal modulo POSTS_MAX share a post. A bit for each that is manned.
 */
unsigned long sched_posts(void);

/* The post of the worker that runs this fiber, or POST_ANYWHERE. */
unsigned sched_current_post(void);
