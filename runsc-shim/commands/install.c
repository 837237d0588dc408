/* install, which tells Docker of the runtime, and uninstall, which undoes that. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runsc-shim/commands/commands.h"
#include "runsc-shim/files.h"
#include "runsc-shim/json_edit.h"

#define DAEMON_FILE "/etc/docker/daemon.json"
#define NEW_FILE "{\n  \"runtimes\": {}\n}\n"

struct daemon_file {
    const char *given;
    const char *name; /* of the runtime */
    bool dry_run;
    char path[PATH_MAX]; /* where a symlink leads */
    bool exists;
    struct stat status;
    struct text old, new;
    struct json_file parsed;
};

static void daemon_file_free(struct daemon_file *file)
{
    text_free(&file->old);
    text_free(&file->new);
    json_file_free(&file->parsed);
}

#define SCOPED_DAEMON_FILE(file) \
    __attribute__((cleanup(daemon_file_free))) struct daemon_file file = {0}

static int parse_options(struct daemon_file *file, const struct syntax *syntax, char **arguments)
{
    file->given = DAEMON_FILE;
    file->name = "runsc-c";
    const struct option options[] = {
        {"file", 0, "FILE", "Docker's settings (default: " DAEMON_FILE ")", .value = &file->given},
        {"name", 0, "NAME", "what Docker calls the runtime (default: runsc-c)",
         .value = &file->name},
        {"dry-run", 0, NULL, "print the new settings, and change nothing", .flag = &file->dry_run},
        {0}};
    int count = TRY(options_parse(syntax, options, arguments));
    if (!file->name[0] || strcmp(file->name, "runc") == 0 ||
        file->name[strspn(file->name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        return fail("--name takes small letters, digits, - and _, and cannot be runc");
    return count;
}

static int load(struct daemon_file *file)
{
    file->exists = realpath(file->given, file->path);
    if (!file->exists && (errno != ENOENT || lstat(file->given, &file->status) == 0))
        return fail_errno("cannot read %s", file->given);
    if (!file->exists)
        TRY(join_path(SPAN_OF(file->path), ".", file->given));
    else if (stat(file->path, &file->status) < 0 || !S_ISREG(file->status.st_mode))
        return fail("%s is not a regular file", file->given);
    int result =
        file->exists ? read_whole_file(AT_FDCWD, file->path, JSON_FILE_MAX, &file->old) : 0;
    if (result < 0)
        return fail_with(-result, "cannot read %s", file->given);
    bool is_blank = !file->old.length || strspn(file->old.data, " \t\r\n") == file->old.length;
    text_append(&file->new, is_blank ? bytes_of_string(NEW_FILE) : text_bytes(&file->old));
    return json_file_parse(&file->parsed, &file->new, file->given);
}

/* The member's name as the file spells it: Docker takes any case. */
static const char *spelling_of(struct json object, const char *name)
{
    (void)json_member(object, name); /* refuses one that appears twice */
    const cJSON *member = cJSON_GetObjectItem(object.item, name);
    return member ? member->string : name;
}

/* Gives the offset of a member that is an object, making it one if it is missing or null. */
static int ensure_object(struct daemon_file *file, size_t parent, const char *name)
{
    size_t value = json_edit_find(&file->new, parent, name);
    if (!value || file->new.data[value] == 'n')
        json_edit_set(&file->new, parent, name, "{}");
    value = json_edit_find(&file->new, parent, name);
    if (file->new.data[value] != '{' || !value)
        return fail("%s: \"%s\" must be an object", file->given, name);
    return (int)value;
}

static void set_member(struct daemon_file *file, size_t object, const char *name, cJSON *value)
{
    char *text = cJSON_PrintUnformatted(value);
    file->new.failed |= !text;
    json_edit_set(&file->new, object, name, text ?: "null");
    cJSON_free(text);
    cJSON_Delete(value);
}

/* The settings may hold passwords, so a copy is no more open than they are. */
static int fill_draft(const struct daemon_file *file, int draft, const struct text *content)
{
    TRY(write_all(draft, text_bytes(content)));
    if (file->exists && fchown(draft, file->status.st_uid, file->status.st_gid) < 0)
        return -errno;
    mode_t mode = file->exists ? file->status.st_mode & ACCESSPERMS : 0644;
    return fchmod(draft, mode) < 0 || fsync(draft) < 0 ? -errno : 0;
}

/* Unlike replace_file, it outlasts a power cut and takes no name that a person may have used. */
static int write_like_original(const struct daemon_file *file, const char *path,
                               const struct text *content)
{
    char name[PATH_MAX + 64];
    (void)snprintf(name, sizeof(name), "%s.XXXXXX", path);
    SCOPED_FD draft = mkostemp(name, O_CLOEXEC);
    if (draft < 0)
        return fail_errno("cannot write %s", path);
    int result = fill_draft(file, draft, content);
    if (result == 0 && rename(name, path) < 0)
        result = -errno;
    if (result == 0)
        return 0;
    unlink(name);
    return fail_with(-result, "cannot write %s", path);
}

static int back_up(const struct daemon_file *file)
{
    char path[PATH_MAX + 32];
    (void)snprintf(path, sizeof(path), "%s.backup", file->path);
    for (unsigned number = 2; faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0; number++)
        (void)snprintf(path, sizeof(path), "%s.backup.%u", file->path, number);
    TRY(write_like_original(file, path, &file->old));
    printf("Kept the old settings in %s.\n", path);
    return 0;
}

static int save(const struct daemon_file *file)
{
    if (file->new.failed)
        return fail("out of memory");
    if (file->dry_run)
        return printf("%s", file->new.data) < 0 ? fail_errno("cannot write the output") : 0;
    if (bytes_equal(text_bytes(&file->old), text_bytes(&file->new))) {
        printf("%s needs no change.\n", file->given);
        return 0;
    }
    char folder[PATH_MAX];
    span_copy_string(SPAN_OF(folder),
                     bytes_make(file->path, strrchr(file->path, '/') - file->path));
    TRY(file->exists ? back_up(file) : make_directories(folder, 0755));
    TRY(write_like_original(file, file->path, &file->new));
    printf("Changed %s. To have Docker read it: systemctl reload docker\n", file->given);
    return 0;
}

static int print_stanzas(const char *name, const char *program)
{
    cJSON *string = cJSON_CreateString(program);
    char *quoted = cJSON_PrintUnformatted(string);
    cJSON_Delete(string);
    if (!quoted)
        return fail("out of memory");
    static const char table[] = "plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes";
    printf("Then: docker run --runtime=%s IMAGE\n\n"
           "For containerd, add to /etc/containerd/config.toml (version = 2):\n\n"
           "  [%s.%s]\n"
           "  runtime_type = \"io.containerd.runc.v2\"\n"
           "  pod_annotations = [\"runsc-c.*\"]\n"
           "  [%s.%s.options]\n"
           "  BinaryName = %s\n"
           "  SystemdCgroup = true  # false if the kubelet's cgroupDriver is cgroupfs\n\n"
           "For CRI-O, write to /etc/crio/crio.conf.d/50-%s.conf:\n\n"
           "  [crio.runtime]\n"
           "  drop_infra_ctr = false\n"
           "  [crio.runtime.runtimes.%s]\n"
           "  runtime_path = %s\n"
           "  runtime_root = \"/run/%s\"\n",
           name, table, name, table, name, quoted, name, name, quoted, name);
    cJSON_free(quoted);
    return 0;
}

static int install(const struct settings *settings, char **arguments)
{
    (void)settings;
    SCOPED_DAEMON_FILE(file);
    int count = TRY(parse_options(&file, &install_command.syntax, arguments));
    if (count && arguments[0][0] != '-')
        return fail("\"%s\" is not a global option; to name the settings, use --file",
                    arguments[0]);
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return fail_errno("cannot find this program's path");
    TRY(load(&file));
    const char *runtimes = spelling_of(json_root(&file.parsed), "runtimes");
    TRY(failure_status());
    size_t table = TRY(ensure_object(&file, json_edit_root(&file.new), runtimes));
    size_t entry = TRY(ensure_object(&file, table, file.name));
    set_member(&file, entry, "path", cJSON_CreateString(program));
    if (count)
        set_member(&file, entry, "runtimeArgs",
                   cJSON_CreateStringArray((const char *const *)arguments, count));
    TRY(save(&file));
    return file.dry_run ? 0 : print_stanzas(file.name, program);
}

static int uninstall(const struct settings *settings, char **arguments)
{
    (void)settings;
    SCOPED_DAEMON_FILE(file);
    TRY(parse_options(&file, &uninstall_command.syntax, arguments));
    TRY(load(&file));
    struct json root = json_root(&file.parsed);
    struct json preferred = json_member(root, "default-runtime");
    if (strcmp(json_string(preferred, ""), file.name) == 0)
        json_fail(preferred, "is %s; choose another first, or Docker will not start", file.name);
    const char *runtimes = spelling_of(root, "runtimes");
    TRY(failure_status());
    size_t table = json_edit_find(&file.new, json_edit_root(&file.new), runtimes);
    if (!table || file.new.data[table] != '{' || !json_edit_find(&file.new, table, file.name)) {
        printf("%s has no runtime %s.\n", file.given, file.name);
        return 0;
    }
    if (json_edit_remove(&file.new, table, file.name))
        json_edit_remove(&file.new, json_edit_root(&file.new), runtimes);
    return save(&file);
}

const struct command install_command = {{"install", "[-- GLOBAL-OPTION...]",
                                         "Add this runtime to Docker's settings", 0, SIZE_MAX,
                                         false},
                                        install};

const struct command uninstall_command = {
    {"uninstall", "", "Take this runtime out of Docker's settings", 0, 0, false}, uninstall};
