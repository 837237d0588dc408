#include "runsc-shim/config/users.h"

static uint32_t parse_id(struct json object, const char *name)
{
    return json_unsigned(json_member(object, name), UINT32_MAX, 0);
}

static bool overlap(uint32_t one, uint32_t one_count, uint32_t other, uint32_t other_count)
{
    return one < (uint64_t)other + other_count && other < (uint64_t)one + one_count;
}

static int add_range(struct id_map *map, struct json object)
{
    struct id_range range = {parse_id(object, "containerID"), parse_id(object, "hostID"),
                             parse_id(object, "size")};
    if (!range.count || (uint64_t)MAX(range.inside, range.outside) + range.count > UINT32_MAX)
        return json_fail(object, "must map at least one id, and none above %u", UINT32_MAX - 1);
    for (size_t index = 0; index < map->count; index++) {
        const struct id_range *earlier = &map->ranges[index];
        if (overlap(range.inside, range.count, earlier->inside, earlier->count) ||
            overlap(range.outside, range.count, earlier->outside, earlier->count))
            return json_fail(object, "overlaps an earlier range");
    }
    map->ranges[map->count++] = range;
    return 0;
}

static int parse_map(struct id_map *map, struct json object, const char *name)
{
    struct json array = json_member(object, name);
    map->count = 0;
    if (json_length(array) == 0)
        return json_fail(object, "needs \"%s\" for its user namespace", name);
    if (json_length(array) > ID_RANGES_MAX)
        return json_fail(array, "has more than %d ranges", ID_RANGES_MAX);
    JSON_FOR_EACH (range, array)
        TRY(add_range(map, range));
    return 0;
}

void id_maps_parse(struct id_maps *maps, struct json object)
{
    parse_map(&maps->users, object, "uidMappings");
    parse_map(&maps->groups, object, "gidMappings");
}

bool id_maps_are_given(struct json object)
{
    return json_is_set(json_member(object, "uidMappings")) ||
           json_is_set(json_member(object, "gidMappings"));
}

static void require_id(const struct id_map *map, uint32_t id, struct json array, const char *name)
{
    for (size_t index = 0; index < map->count; index++) {
        if (overlap(id, 1, map->ranges[index].inside, map->ranges[index].count))
            return;
    }
    json_fail(array, "does not map process.user.%s, which is %u", name, id);
}

void user_namespace_parse(struct user_namespace *users, struct json object, uint32_t user,
                          uint32_t group)
{
    users->owner = object;
    if (!users->is_wanted && id_maps_are_given(object))
        json_fail(json_member(object, json_is_set(json_member(object, "uidMappings"))
                                          ? "uidMappings"
                                          : "gidMappings"),
                  "needs a user namespace among the \"namespaces\"");
    if (!users->is_wanted || (users->path && !id_maps_are_given(object)))
        return;
    struct id_maps maps;
    id_maps_parse(&maps, object);
    require_id(&maps.users, user, json_member(object, "uidMappings"), "uid");
    require_id(&maps.groups, group, json_member(object, "gidMappings"), "gid");
}
