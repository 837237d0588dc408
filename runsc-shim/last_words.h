/* Reports what a Sentry wrote before it died, with its stack's addresses turned into names. */
#pragma once

#include <stdbool.h>

/*
 * `words` was its standard error. To read symbols, this makes the folder `host_root` the caller's
 * root again. Gives whether there were any.
 */
bool last_words_report(int words, int host_root);
