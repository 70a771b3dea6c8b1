/* Whether one process has the library, and why the daemon does not know it. Reads /proc only. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/doctor/checks.h"

/* Every copy of the library holds the first, even when stripped; code built with TRACED_OPTIONAL the second.
 */
#define MARK_OF_LIBRARY "TRACED_RING_BYTES"
#define MARK_OF_USER "traced_gate"

typedef enum Library {
    LIBRARY_UNKNOWN,
    LIBRARY_ABSENT,
    LIBRARY_WANTED,
    LIBRARY_LOADED,
} Library;

static char *read_proc_file(pid_t pid, const char *name, size_t *ret_size) {
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    g_file_get_contents(path, &text, ret_size, NULL);
    return text;
}

/* A path as the process would resolve it, in its own root and mounts. */
static char *path_seen_by(pid_t pid, const char *path) {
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

static Library find_library(pid_t pid) {
    g_autofree char *maps = read_proc_file(pid, "maps", NULL);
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
        g_autofree char *path = name && strstr(*line, " r-xp ") ? path_seen_by(pid, name) : NULL;
        Library found = path ? search_object(path) : LIBRARY_ABSENT;
        best = MAX(best, found);
    }
    return best;
}

static char *socket_of(pid_t pid) {
    static const char prefix[] = "TRACED_SOCKET=";
    size_t size = 0;
    g_autofree char *environment = read_proc_file(pid, "environ", &size);
    for (size_t at = 0; at < size; at += strlen(environment + at) + 1)
        if (g_str_has_prefix(environment + at, prefix) && environment[at + strlen(prefix)])
            return g_strdup(environment + at + strlen(prefix));
    return g_strdup(DEFAULT_SOCKET_PATH);
}

static bool is_same_file(const char *one, const char *other) {
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static void explain_absence(Checkup *checkup) {
    g_autofree char *socket = socket_of(checkup->pid);
    g_autofree char *resolved = path_seen_by(checkup->pid, socket);
    g_autofree char *folder = g_path_get_dirname(socket);
    if (!checkup->info) {
        find(checkup, "process", HEALTH_PROBLEM, "it has no daemon to connect to");
        advise(checkup, "start the daemon; the process then connects by itself, with no restart");
    } else if (is_same_file(resolved, message_socket_path())) {
        find(checkup, "process", HEALTH_PROBLEM, "it sees the socket, but has not connected");
        advise(checkup,
               "it connects at its next trace macro; if it is running those, see the daemon's log and "
               "what traced_status() returns in it");
    } else if (!g_str_equal(socket, message_socket_path())) {
        g_autofree char *quoted = g_shell_quote(socket);
        find(checkup, "process", HEALTH_PROBLEM, "it uses another socket, %s", socket);
        advise(checkup, "run tracedctl with TRACED_SOCKET=%s, or start the program with yours", quoted);
    } else {
        find(checkup, "process", HEALTH_PROBLEM, "it cannot see %s from its own root", socket);
        advise(checkup, "bind the folder %s into it, as with BindReadOnlyPaths= or a container's volume",
               folder);
    }
}

static void examine_stranger(Checkup *checkup) {
    switch (find_library(checkup->pid)) {
    case LIBRARY_UNKNOWN:
        find(checkup, "library", HEALTH_PROBLEM,
             "process %d is not among those you can trace, and you may not examine it", checkup->pid);
        advise(checkup, "run 'sudo tracedctl doctor --pid %d'", checkup->pid);
        break;
    case LIBRARY_ABSENT:
        find(checkup, "library", HEALTH_PROBLEM, "process %d does not have libtraced", checkup->pid);
        advise(checkup,
               "build it with traced.h, or see 'tracedctl attach --help' and 'tracedctl record --help' for "
               "unmodified programs");
        break;
    case LIBRARY_WANTED:
        find(checkup, "library", HEALTH_PROBLEM,
             "process %d was built with TRACED_OPTIONAL, and libtraced is not loaded", checkup->pid);
        advise(checkup, "start it with LD_PRELOAD=libtraced.so.1, or under 'tracedctl record'");
        break;
    case LIBRARY_LOADED:
        find(checkup, "library", HEALTH_OK, "process %d has libtraced", checkup->pid);
        explain_absence(checkup);
        break;
    }
}

static void describe_client(Checkup *checkup, const Pb__ProcessStatus *client) {
    find(checkup, "library", HEALTH_OK, "process %d has libtraced", checkup->pid);
    if (client->n_sessions > 0) {
        find(checkup, "process", HEALTH_OK, "it is connected, and in the session %s", client->sessions[0]);
        return;
    }
    find(checkup, "process", HEALTH_WARNING, "it is connected, but no session records it");
    advise(checkup, "run 'tracedctl attach %d'", checkup->pid);
}

void check_process(Checkup *checkup) {
    if (!checkup->pid)
        return;
    for (size_t i = 0; checkup->processes && i < checkup->processes->n_processes; i++)
        if (checkup->processes->processes[i]->process->pid == checkup->pid) {
            describe_client(checkup, checkup->processes->processes[i]);
            return;
        }

    g_autofree char *status = read_proc_file(checkup->pid, "stat", NULL);
    if (status) {
        examine_stranger(checkup);
        return;
    }
    find(checkup, "process", HEALTH_PROBLEM, "there is no process %d", checkup->pid);
    advise(checkup,
           "'tracedctl ps' lists those that can be traced; for one in a container, give the host's pid");
}
