#include "ctl/record/snapshot_folder.h"

#include <errno.h>
#include <fcntl.h>

static const char *file_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *snapshot_prefix(const char *output_path) {
    char *prefix = g_strdup(output_path);
    if (g_str_has_suffix(prefix, ".gz"))
        prefix[strlen(prefix) - strlen(".gz")] = '\0';
    char *dot = strrchr(prefix, '.');
    if (dot && dot > file_part(prefix))
        *dot = '\0';
    return prefix;
}

int open_snapshot_folder(const char *prefix, uint64_t *ret_last_number, GError **error) {
    g_autofree char *folder = g_path_get_dirname(prefix), *start = g_strconcat(file_part(prefix), "@", NULL);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    *ret_last_number = 0;
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        uint64_t number =
            g_str_has_prefix(name, start) ? g_ascii_strtoull(name + strlen(start), NULL, 10) : 0;
        if (number <= UINT32_MAX)
            *ret_last_number = MAX(*ret_last_number, number);
    }

    int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        fail_errno(error, errno, "cannot put snapshots in %s", folder);
    return fd;
}
