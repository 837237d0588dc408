#include "runsc-shim/do/secrets.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "runsc-shim/paths.h"

// clang-format off
const char *const host_secrets[] = {
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd",
    "/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssl/private", "/etc/pki/tls/private", "/etc/letsencrypt", "/etc/krb5.keytab",
    "/etc/apt/auth.conf", "/etc/NetworkManager/system-connections", "/etc/wireguard",
    "/etc/kubernetes", "/etc/rancher", "/etc/docker", "/etc/runsc-c", "/var/lib/runsc-c", NULL};

const char *const home_secrets[] = {
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config/gcloud", ".config/gh",
    ".netrc", ".git-credentials", ".pypirc", ".password-store", ".local/share/keyrings", NULL};

static const char *const variable_patterns[] = {
    "*TOKEN*", "*SECRET*", "*PASSWORD*", "*PASSWD*", "*CREDENTIAL*", "*_KEY", "*_KEY_*", "*APIKEY*",
    "*_AUTH", "*_PAT", "*_DSN", NULL};

static const char *const file_patterns[] = {
    ".env", ".env.*", "*.key", "*.p12", "*.pfx", "*key.pem", "*.keytab", "*.tfstate", "id_rsa",
    "id_ecdsa", "id_ed25519", "ssh_host_*_key", "shadow", "gshadow", ".npmrc", ".pgpass",
    "credentials", "credentials.json", "kubeconfig", "token", "*.token", "secret", "secrets",
    "secrets.json", "secrets.y*ml", NULL};
// clang-format on

static bool matches_any(const char *const *patterns, const char *name)
{
    for (; *patterns; patterns++) {
        if (fnmatch(*patterns, name, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

/* A URL with a password in it counts, whatever its name. */
bool variable_looks_secret(const char *entry)
{
    char name[NAME_MAX];
    size_t length = strcspn(entry, "=");
    span_copy_string(SPAN_OF(name), bytes_make(entry, length));
    return entry[length] && entry[length + 1] &&
           (matches_any(variable_patterns, name) || fnmatch("*://*:*@*", &entry[length], 0) == 0);
}

bool file_looks_secret(const char *path)
{
    size_t length = strlen(path);
    for (const char *const *secret = home_secrets; *secret; secret++) {
        size_t own = strlen(*secret);
        if (length > own && path[length - own - 1] == '/' &&
            strcmp(&path[length - own], *secret) == 0)
            return true;
    }
    return matches_any(file_patterns, path_last_name(path));
}

bool path_holds_a_home(const char *path)
{
    char home[PATH_MAX];
    return path_is_within("/home", path) || strcmp(path_parent(path).text, "/home") == 0 ||
           strcmp(path, "/root") == 0 ||
           (realpath(getenv("HOME") ?: "", home) && path_is_within(home, path));
}
