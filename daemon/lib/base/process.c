#include "daemon/lib/base/process.h"

#include <glib.h>
#include <stdbool.h>

/* Every copy of the library holds the first, even when stripped; code built with TRACED_OPTIONAL the second.
 */
#define MARK_OF_LIBRARY "TRACED_RING_BYTES"
#define MARK_OF_USER "traced_gate"

char *process_read(pid_t pid, const char *name, size_t *ret_size) {
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    g_file_get_contents(path, &text, ret_size, NULL);
    return text;
}

char *process_path(pid_t pid, const char *path) {
    return g_strdup_printf("/proc/%d/%s/%s", pid, g_path_is_absolute(path) ? "root" : "cwd", path);
}

static Library search_object(const char *path) {
    g_autoptr(GMappedFile) file =
        g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_mapped_file_new(path, false, NULL) : NULL;
    const char *bytes = file ? g_mapped_file_get_contents(file) : NULL;
    if (!bytes)
        return LIBRARY_ABSENT;
    size_t size = g_mapped_file_get_length(file);
    if (memmem(bytes, size, MARK_OF_LIBRARY, sizeof(MARK_OF_LIBRARY)))
        return LIBRARY_LOADED;
    return memmem(bytes, size, MARK_OF_USER, sizeof(MARK_OF_USER)) ? LIBRARY_WANTED : LIBRARY_ABSENT;
}

Library process_find_library(pid_t pid) {
    g_autofree char *maps = process_read(pid, "maps", NULL);
    if (!maps)
        return LIBRARY_UNKNOWN;
    /* These two still work after an upgrade has replaced the files. */
    if (strstr(maps, "/libtraced.so"))
        return LIBRARY_LOADED;
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
    Library best = search_object(program);

    g_auto(GStrv) lines = g_strsplit(maps, "\n", -1);
    for (char **line = lines; *line && best != LIBRARY_LOADED; line++) {
        const char *name = strchr(*line, '/');
        g_autofree char *path = name && strstr(*line, " r-xp ") ? process_path(pid, name) : NULL;
        Library found = path ? search_object(path) : LIBRARY_ABSENT;
        best = MAX(best, found);
    }
    return best;
}
