#include "daemon/privileged/grants.h"

#include <sys/stat.h>
#include <unistd.h>

#include "daemon/lib/config/grant.h"
#include "daemon/lib/config/session_file.h"

#define FILE_SUFFIX ".conf"

static bool is_ours_alone(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool check_writers(const char *folder, const char *path) {
    if (is_ours_alone(folder) && is_ours_alone(path))
        return true;
    g_printerr("%s gets no kernel events, because it or its folder can be changed by another user than root; "
               "use 'chown root' and 'chmod go-w'\n",
               path);
    return false;
}

static void grant_file_free(void *file) {
    g_free(((GrantFile *)file)->path);
    g_free(file);
}

/* The daemon reads the same files, and reports their errors. */
static void read_configured(GHashTable *grants, const char *folder, const char *file) {
    if (!g_str_has_suffix(file, FILE_SUFFIX) || file[0] == '.')
        return;
    g_autofree char *path = g_build_filename(folder, file, NULL),
                    *name = g_strndup(file, strlen(file) - strlen(FILE_SUFFIX));
    g_auto(GStrv) pairs = session_file_read(path, NULL);
    g_auto(SessionSpec) spec = { 0 };
    if (pairs && session_spec_parse(&spec, pairs, g_strv_length(pairs), NULL) &&
        !kernel_spec_is_empty(&spec.kernel) && check_writers(folder, path))
        g_hash_table_insert(grants, grant_new(name, pairs, g_strv_length(pairs)), g_new0(GrantFile, 1));
}

/* A file that is still being written has a suffix, which no session's name can have. */
static void read_started(GHashTable *grants, const char *folder, const char *file) {
    g_autofree char *path = g_build_filename(folder, file, NULL);
    GrantFile found = { 0 };
    GBytes *grant =
        session_name_check(file, NULL) && check_writers(folder, path) ? grant_load(path, &found.ticks) : NULL;
    if (!grant)
        return;
    found.path = g_steal_pointer(&path);
    g_hash_table_insert(grants, grant, g_memdup2(&found, sizeof(found)));
}

static void read_folder(GHashTable *grants, const char *folder,
                        void (*read_file)(GHashTable *, const char *, const char *)) {
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *file; listing && (file = g_dir_read_name(listing));)
        read_file(grants, folder, file);
}

GHashTable *grants_read(const char *sessions_folder) {
    GHashTable *grants =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, grant_file_free);
    g_autofree char *started = grant_folder();
    read_folder(grants, started, read_started);
    read_folder(grants, sessions_folder, read_configured);
    return grants;
}
