#include "runsc-shim/image/options.h"

#include "runsc-shim/failure.h"

int image_options_check(const struct image_options *given)
{
    if (given->tcp_established)
        return fail("--tcp-established is not supported: connections within the sandbox are always "
                    "kept, and those to the outside are reset");
    if (given->pre_dump || given->parent_path)
        return fail("--%s is not supported: every image is complete by itself",
                    given->pre_dump ? "pre-dump" : "parent-path");
    const char *remote = given->lazy_pages    ? "lazy-pages"
                         : given->page_server ? "page-server"
                         : given->status_fd   ? "status-fd"
                                              : NULL;
    if (remote)
        return fail("--%s is not supported: pages are read from the image's folder, as they are "
                    "needed",
                    remote);
    return given->path[0] ? 0 : fail("--image-path is empty");
}
