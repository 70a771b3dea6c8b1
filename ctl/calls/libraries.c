#include "ctl/calls/libraries.h"

#include "ipc/call_plan.h"

/* Both ldd and ldconfig print lines of the form "NAME ... => PATH ...". */
static GPtrArray *paths_printed_by(const char *const *command) {
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *output = NULL;
    if (!g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL,
                      NULL, &output, NULL, NULL, NULL))
        return paths;
    for (const char *at = output; (at = strstr(at, " => "));) {
        at += strlen(" => ");
        char *path = g_strndup(at, strcspn(at, "\n")), *address = g_strrstr(path, " (0x");
        if (address)
            *address = '\0';
        g_ptr_array_add(paths, path);
    }
    return paths;
}

static GPtrArray *linked_paths(const char *program) {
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

GPtrArray *libraries_find(const GPtrArray *wanted, const char *program) {
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) linked = NULL;
    g_autoptr(GPtrArray) loadable = NULL;
    for (guint i = 0; i < wanted->len; i++) {
        const char *library = wanted->pdata[i];
        if (library[0] == '/')
            g_ptr_array_add(found, g_strdup(library));
        else if (!add_matches(found, linked ?: (linked = linked_paths(program)), library))
            add_matches(found, loadable ?: (loadable = loadable_paths()), library);
    }
    return found;
}
