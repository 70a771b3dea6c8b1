#include "daemon/lib/base/procfs_maps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "daemon/lib/base/io.h"

#define DELETED_MARK " (deleted)"
/* Every copy of libtraced holds this text, even when it is stripped. */
#define MARK_OF_LIBRARY "TRACED_RING_BYTES"
/* Code that was built with TRACED_OPTIONAL holds this text. */
#define MARK_OF_USER "traced_gate"

static void mapped_code_clear(void *code) {
    g_free(((MappedCode *)code)->path);
}

static void add_mapping(GArray *mappings, char *line) {
    MappedCode code = { .start = strtoull(line, &line, 16) };
    code.end = strtoull(line + 1, &line, 16);
    if (strlen(line) < strlen(" r-xp ") || line[3] != 'x')
        return;
    code.offset = strtoull(line + strlen(" r-xp"), &line, 16);
    unsigned major = strtoul(line, &line, 16);
    code.device = makedev(major, strtoul(line + 1, &line, 16));
    code.inode = strtoull(line, &line, 10);
    g_strchug(line);
    code.path =
        g_strndup(line, strlen(line) - (g_str_has_suffix(line, DELETED_MARK) ? strlen(DELETED_MARK) : 0));
    g_array_append_val(mappings, code);
}

GArray *procfs_mappings(pid_t pid) {
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", procfs_living_thread(pid)), *line = NULL;
    FILE *maps = fopen(path, "re");
    if (!maps)
        return NULL;
    GArray *mappings = g_array_new(false, false, sizeof(MappedCode));
    g_array_set_clear_func(mappings, mapped_code_clear);
    for (size_t size = 0; getline(&line, &size, maps) > 0;)
        add_mapping(mappings, g_strchomp(line));
    fclose(maps);
    return mappings;
}

/* The target chooses what its paths lead to, so we open only a regular file with the right inode. */
static int open_if_same(const char *path, uint64_t inode) {
    g_auto(Descriptor) handle = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) ||
        (inode && status.st_ino != inode))
        return -1;
    g_autofree char *again = g_strdup_printf("/proc/self/fd/%d", handle);
    return open(again, O_RDONLY | O_CLOEXEC);
}

int procfs_open_mapped(pid_t pid, const MappedCode *code) {
    pid = procfs_living_thread(pid);
    /* The link in map_files is exact, but opening it takes CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE. */
    g_autofree char *mapped =
        g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, code->start, code->end);
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
    g_autofree char *named = g_strdup_printf("/proc/%d/root%s", pid, code->path);
    int fd = open_if_same(mapped, 0);
    fd = fd >= 0 ? fd : open_if_same(program, code->inode);
    return fd >= 0 ? fd : open_if_same(named, code->inode);
}

static Library search_code(pid_t pid, const MappedCode *code) {
    if (strstr(code->path, "/libtraced.so"))
        return LIBRARY_LOADED;
    g_auto(Descriptor) fd = code->inode ? procfs_open_mapped(pid, code) : -1;
    g_autoptr(GMappedFile) file = fd >= 0 ? g_mapped_file_new_from_fd(fd, false, NULL) : NULL;
    const char *bytes = file ? g_mapped_file_get_contents(file) : NULL;
    if (!bytes)
        return LIBRARY_ABSENT;
    size_t size = g_mapped_file_get_length(file);
    if (memmem(bytes, size, MARK_OF_LIBRARY, sizeof(MARK_OF_LIBRARY)))
        return LIBRARY_LOADED;
    return memmem(bytes, size, MARK_OF_USER, sizeof(MARK_OF_USER)) ? LIBRARY_WANTED : LIBRARY_ABSENT;
}

Library procfs_find_library(pid_t pid) {
    g_autoptr(GArray) mappings = procfs_mappings(pid);
    if (!mappings)
        return LIBRARY_UNKNOWN;
    Library best = LIBRARY_ABSENT;
    for (guint i = 0; i < mappings->len && best != LIBRARY_LOADED; i++) {
        Library found = search_code(pid, &g_array_index(mappings, MappedCode, i));
        best = MAX(best, found);
    }
    return best;
}
