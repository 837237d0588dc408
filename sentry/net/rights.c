#include "sentry/net/rights.h"

#include <sys/resource.h>

#include "sentry/net/socket_image.h"

/* A search visits every socket in flight, so each close pays for this many of them. */
enum { SEARCHED_PER_CLOSE = 256 };

struct user_flights {
    struct tree_link link;
    uint64_t count;
};

int rights_reserve(struct network *network, struct rights **rights, size_t more)
{
    size_t count = (*rights ? (*rights)->count : 0) + more;
    if (count > LINUX_RIGHTS_MAX)
        return -EINVAL;
    struct rights *grown = heap_resize(*rights, 1, sizeof(*grown) + count * sizeof(struct file *));
    if (!grown)
        return -ENOMEM;
    grown->references = REFCOUNT_ONE;
    grown->network = network;
    *rights = grown;
    return 0;
}

static struct user_flights *flights_of(struct network *network, uint32_t id)
{
    return TREE_FIND(&network->flights.users, id, struct user_flights, link);
}

static bool caller_has_too_many(struct network *network)
{
    struct user_flights *user = flights_of(network, credentials_current()->user.real);
    return user && user->count > caller_limit(RLIMIT_NOFILE) && !caller_capable(CAP_SYS_RESOURCE) &&
           !caller_capable(CAP_SYS_ADMIN);
}

static int charge(struct rights *rights, uint32_t id)
{
    struct network *network = rights->network;
    struct user_flights *user = flights_of(network, id);
    if (!user) {
        user = NEW(struct user_flights);
        if (!user)
            return -ENOMEM;
        tree_insert(&network->flights.users, &user->link, id);
    }
    user->count += rights->count;
    rights->charged_to = user;
    return 0;
}

int rights_charge(struct rights *rights)
{
    struct network *network = rights->network;
    if (caller_has_too_many(network))
        rights_note_close(network);
    if (caller_has_too_many(network))
        return -ETOOMANYREFS;
    return charge(rights, credentials_current()->user.real);
}

static void refund(struct rights *rights)
{
    struct user_flights *user = MOVE(rights->charged_to);
    if (!user)
        return;
    user->count -= rights->count;
    if (user->count)
        return;
    tree_remove(&rights->network->flights.users, &user->link);
    heap_free(user);
}

struct rights *rights_take(struct rights *rights)
{
    refcount_take(&rights->references);
    return rights;
}

/* Hands a reference to rights_flush. */
static void discard(struct rights *rights)
{
    rights_dequeue(rights);
    refund(rights);
    list_append(&rights->network->flights.discarded, &rights->discarded_link);
}

void rights_put(struct rights *rights)
{
    if (rights->references.count == 1)
        discard(rights);
    else
        refcount_drop(&rights->references);
}

void rights_flush(struct network *network)
{
    struct flights *flights = &network->flights;
    if (flights->flushing)
        return;
    flights->flushing = true;
    while (!list_is_empty(&flights->discarded)) {
        struct rights *rights = LIST_POP(&flights->discarded, struct rights, discarded_link);
        while (rights->count)
            file_put(rights->files[--rights->count]);
        if (refcount_drop(&rights->references))
            heap_free(rights);
    }
    flights->flushing = false;
}

/* Only a Unix socket can hold files in its turn. */
static struct socket *carrier_in(const struct rights *rights, size_t index)
{
    struct socket *socket = socket_of(rights->files[index]);
    return socket && socket->family == AF_UNIX ? socket : NULL;
}

void rights_enqueue(struct rights *rights, struct socket *holder)
{
    if (!rights)
        return;
    list_append(&holder->rights_held, &rights->held_link);
    for (size_t index = 0; index < rights->count; index++) {
        struct socket *socket = carrier_in(rights, index);
        if (socket && socket->flights++ == 0)
            list_append(&rights->network->flights.sockets, &socket->flight_link);
    }
}

void rights_dequeue(struct rights *rights)
{
    if (!rights || !list_is_linked(&rights->held_link))
        return;
    list_remove(&rights->held_link);
    for (size_t index = 0; index < rights->count; index++) {
        struct socket *socket = carrier_in(rights, index);
        if (socket && --socket->flights == 0)
            list_remove(&socket->flight_link);
    }
}

/* Each socket in flight is on one of these during a search. */
struct search {
    struct list suspects;
    struct list reached;
};

typedef void rights_visitor(struct rights *rights, struct search *search);

/* Visits what the socket holds, itself or in connections that it has yet to accept. */
static void visit_held(struct socket *socket, rights_visitor *visit, struct search *search)
{
    LIST_FOR_EACH (struct rights, rights, &socket->rights_held, held_link)
        visit(rights, search);
    LIST_FOR_EACH (struct socket, connection, &socket->pending, pending_link) {
        LIST_FOR_EACH (struct rights, rights, &connection->rights_held, held_link)
            visit(rights, search);
    }
}

static void move_to(struct list *list, struct socket *socket)
{
    list_remove(&socket->flight_link);
    list_append(list, &socket->flight_link);
}

static void discount(struct rights *rights, struct search *search)
{
    for (size_t index = 0; index < rights->count; index++) {
        struct socket *socket = carrier_in(rights, index);
        if (socket && socket->flight_link.list == &search->suspects)
            socket->outside_flights--;
    }
}

static void reach(struct rights *rights, struct search *search)
{
    for (size_t index = 0; index < rights->count; index++) {
        struct socket *socket = carrier_in(rights, index);
        if (socket && socket->flight_link.list == &search->suspects)
            move_to(&search->reached, socket);
    }
}

static void condemn(struct rights *rights, struct search *search)
{
    (void)search;
    discard(rights_take(rights));
}

/* Leaves as suspects the sockets that no descriptor or call can lead to. */
static void find_unreachable(struct flights *flights, struct search *search)
{
    LIST_FOR_EACH (struct socket, socket, &flights->sockets, flight_link) {
        socket->outside_flights = socket->flights;
        if (socket->file->references.count == socket->flights)
            move_to(&search->suspects, socket);
    }
    LIST_FOR_EACH (struct socket, socket, &search->suspects, flight_link)
        visit_held(socket, discount, search);
    LIST_FOR_EACH (struct socket, socket, &search->suspects, flight_link) {
        if (socket->outside_flights)
            move_to(&search->reached, socket);
    }
    while (!list_is_empty(&search->reached)) {
        struct socket *socket = LIST_FRONT(&search->reached, struct socket, flight_link);
        move_to(&flights->sockets, socket);
        visit_held(socket, reach, search);
    }
}

void rights_collect(struct network *network)
{
    struct search search = {0};
    network->flights.closes = 0;
    find_unreachable(&network->flights, &search);
    /* A suspect that leaves the list early still closes, and so drops what it holds. */
    while (!list_is_empty(&search.suspects)) {
        struct socket *socket = LIST_FRONT(&search.suspects, struct socket, flight_link);
        move_to(&network->flights.sockets, socket);
        visit_held(socket, condemn, &search);
    }
    rights_flush(network);
}

void rights_note_close(struct network *network)
{
    struct flights *flights = &network->flights;
    rights_flush(network);
    if (!flights->flushing && ++flights->closes * SEARCHED_PER_CLOSE >= flights->sockets.length)
        rights_collect(network);
}

int rights_visit(struct image *image, struct network *network, struct rights **visited)
{
    size_t count = image_count(image, *visited ? (*visited)->count : 0, LINUX_RIGHTS_MAX);
    if (!count)
        return image->error;
    if (!*visited)
        TRY(rights_reserve(network, visited, count));
    struct rights *rights = *visited;
    for (size_t index = 0; index < count; index++) {
        TRY(file_visit(image, &rights->files[index]));
        TRY(image_require(image, rights->files[index], "file in flight"));
        rights->count += image->loading;
    }
    uint32_t user = rights->charged_to ? (uint32_t)rights->charged_to->link.key : 0;
    VISIT(image, user);
    return image->loading ? charge(rights, user) : image->error;
}
