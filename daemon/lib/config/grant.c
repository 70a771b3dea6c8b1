#include "daemon/lib/config/grant.h"

#include <unistd.h>

#include "daemon/lib/base/procfs.h"
#include "ipc/message.h"

/* Each text ends with a zero byte, which no value can hold. */
GBytes *grant_new(const char *name, char *const *pairs, size_t n_pairs) {
    GString *text = g_string_new_len(name, (gssize)strlen(name) + 1);
    for (size_t i = 0; i < n_pairs; i++) {
        g_autofree char *key = g_strndup(pairs[i], strcspn(pairs[i], "="));
        if (option_find(session_selection_options, key) || option_find(kernel_options, key) ||
            option_find(probe_options, key))
            g_string_append_len(text, pairs[i], (gssize)strlen(pairs[i]) + 1);
    }
    return g_string_free_to_bytes(text);
}

char *grant_folder(void) {
    g_autofree char *folder = g_path_get_dirname(message_socket_path());
    return g_build_filename(folder, "grants", NULL);
}

/* The file holds the time, and then the grant. A process that --pid names has started before the caller. */
bool grant_save(const char *name, char *const *pairs, size_t n_pairs, GError **error) {
    ProcessStat own = { 0 };
    procfs_stat(getpid(), &own);
    g_autoptr(GBytes) grant = grant_new(name, pairs, n_pairs);
    g_autoptr(GString) contents =
        g_string_new_len((const char *)&own.key.start_time, sizeof(own.key.start_time));
    g_string_append_len(contents, g_bytes_get_data(grant, NULL), (gssize)g_bytes_get_size(grant));
    g_autofree char *folder = grant_folder(), *path = g_build_filename(folder, name, NULL);
    return g_file_set_contents_full(path, contents->str, (gssize)contents->len,
                                    G_FILE_SET_CONTENTS_CONSISTENT, 0600, error);
}

GBytes *grant_load(const char *path, uint64_t *ret_ticks) {
    g_autofree char *contents = NULL;
    size_t size;
    if (!g_file_get_contents(path, &contents, &size, NULL) || size <= sizeof(*ret_ticks))
        return NULL;
    memcpy(ret_ticks, contents, sizeof(*ret_ticks));
    return g_bytes_new(contents + sizeof(*ret_ticks), size - sizeof(*ret_ticks));
}
