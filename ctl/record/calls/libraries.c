#include "ctl/record/calls/libraries.h"

#include <fcntl.h>
#include <gelf.h>

#include "daemon/lib/base/io.h"
#include "ipc/call_plan.h"

/* The lines of ldd and ldconfig are "NAME => PATH", or only "PATH"; ldd adds an address. */
static GPtrArray *paths_printed_by(const char *const *command) {
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *output = NULL;
    g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL,
                 &output, NULL, NULL, NULL);
    for (char *rest = output, *line; (line = strsep(&rest, "\n"));) {
        char *arrow = strstr(line, " => "), *address = g_strrstr(line, " (0x");
        if (address)
            *address = '\0';
        if (line[0] == '\t')
            g_ptr_array_add(paths, g_strdup(arrow ? arrow + strlen(" => ") : line + 1));
    }
    return paths;
}

GPtrArray *libraries_linked_with(const char *program) {
    g_autofree char *path = program ? g_find_program_in_path(program) : NULL;
    return path ? paths_printed_by((const char *[]){ "ldd", path, NULL }) : g_ptr_array_new();
}

static GPtrArray *loadable_paths(void) {
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) folders = g_strsplit(g_getenv("LD_LIBRARY_PATH") ?: "", ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autoptr(GDir) entries = g_dir_open(**folder ? *folder : ".", 0, NULL);
        for (const char *name; entries && (name = g_dir_read_name(entries));)
            if (strstr(name, ".so"))
                g_ptr_array_add(paths, g_build_filename(*folder, name, NULL));
    }
    g_ptr_array_extend_and_steal(paths, paths_printed_by((const char *[]){ "/sbin/ldconfig", "-p", NULL }));
    return paths;
}

static bool add_matches(GPtrArray *found, const GPtrArray *paths, const char *wanted) {
    guint before = found->len;
    for (guint i = 0; i < paths->len; i++)
        if (soname_starts_with(basename(paths->pdata[i]), wanted))
            g_ptr_array_add(found, g_strdup(paths->pdata[i]));
    return found->len > before;
}

GPtrArray *libraries_find(const GPtrArray *wanted, const GPtrArray *linked) {
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) loadable = NULL;
    for (guint i = 0; i < wanted->len; i++) {
        const char *library = wanted->pdata[i];
        if (library[0] == '/')
            g_ptr_array_add(found, g_strdup(library));
        else if (!add_matches(found, linked, library))
            add_matches(found, loadable ?: (loadable = loadable_paths()), library);
    }
    return found;
}

size_t libraries_tls_size(const GPtrArray *paths) {
    size_t size = 0;
    elf_version(EV_CURRENT);
    for (guint i = 0; i < paths->len; i++) {
        g_auto(Descriptor) fd = open(paths->pdata[i], O_RDONLY | O_CLOEXEC);
        Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
        GElf_Phdr segment;
        for (int n = 0; gelf_getphdr(elf, n, &segment); n++)
            size += segment.p_type == PT_TLS ? segment.p_memsz + segment.p_align : 0;
        elf_end(elf);
    }
    return size;
}
