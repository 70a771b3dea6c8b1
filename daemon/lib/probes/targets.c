#include "daemon/lib/probes/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <systemd/sd-login.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/process.h"
#include "daemon/lib/capture/tables.h"
#include "daemon/lib/spans/selection.h"

#define DELETED_MARK " (deleted)"

static GArray *numbers_in(const char *path) {
    GArray *numbers = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        pid_t number = (pid_t)strtol(name, NULL, 10);
        if (number > 0)
            g_array_append_val(numbers, number);
    }
    return numbers;
}

bool targets_include(const GArray *pids, pid_t pid) {
    for (guint i = 0; i < pids->len; i++)
        if (g_array_index(pids, pid_t, i) == pid)
            return true;
    return false;
}

GArray *targets_everyone(void) {
    return numbers_in("/proc");
}

GArray *target_threads(pid_t pid) {
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    return numbers_in(path);
}

/* What follows the label in a status file, up to the end of its line. */
static char *status_field(const char *status, const char *label) {
    const char *at = status ? strstr(status, label) : NULL;
    return at ? g_strndup(at + strlen(label), strcspn(at + strlen(label), "\n")) : g_strdup("");
}

static uint32_t status_number(const char *status, const char *label) {
    g_autofree char *field = status_field(status, label);
    return strtoul(field, NULL, 10);
}

static uint32_t inner_id(const char *status) {
    g_autofree char *ids = status_field(status, "\nNSpid:");
    return strtoul(strrchr(ids, '\t') ?: ids, NULL, 10);
}

static bool has_ended(pid_t tid) {
    g_autofree char *status = process_read(tid, "status", NULL);
    g_autofree char *state = status_field(status, "\nState:\t");
    return strchr("ZX", state[0]);
}

pid_t target_living_thread(pid_t pid) {
    g_autoptr(GArray) tids = has_ended(pid) ? target_threads(pid) : NULL;
    for (guint i = 0; tids && i < tids->len; i++)
        if (!has_ended(g_array_index(tids, pid_t, i)))
            return g_array_index(tids, pid_t, i);
    return pid;
}

static char *read_name(pid_t tid) {
    char *name = process_read(tid, "comm", NULL);
    return name ? g_strchomp(name) : NULL;
}

static bool in_any_unit(pid_t pid, const GPtrArray *globs, int (*look_up)(pid_t, char **)) {
    g_autofree char *unit = NULL;
    if (!globs || look_up(pid, &unit) < 0)
        return false;
    for (guint i = 0; i < globs->len; i++)
        if (unit_matches(globs->pdata[i], unit))
            return true;
    return false;
}

static bool has_any_name(pid_t pid, const GPtrArray *globs) {
    g_autofree char *name = globs ? read_name(pid) : NULL,
                    *command = name ? process_read(pid, "cmdline", NULL) : NULL;
    /* A kernel thread has no command line. */
    g_autofree char *program = command && *command ? g_path_get_basename(command) : NULL;
    for (guint i = 0; program && i < globs->len; i++)
        if (fnmatch(globs->pdata[i], name, 0) == 0 || fnmatch(globs->pdata[i], program, 0) == 0)
            return true;
    return false;
}

static bool descends_from_any(pid_t pid, const GPtrArray *roots) {
    while (roots && pid > 0) {
        for (guint i = 0; i < roots->len; i++)
            if (strtol(roots->pdata[i], NULL, 10) == pid)
                return true;
        g_autofree char *status = process_read(pid, "status", NULL);
        pid = (pid_t)status_number(status, "\nPPid:");
    }
    return false;
}

static bool is_selected(const SessionSpec *spec, pid_t pid) {
    return descends_from_any(pid, spec->pids) || in_any_unit(pid, spec->units, sd_pid_get_unit) ||
           in_any_unit(pid, spec->user_units, sd_pid_get_user_unit) || has_any_name(pid, spec->names) ||
           (spec->all && process_find_library(pid) == LIBRARY_LOADED);
}

bool targets_own(pid_t pid) {
    g_autofree char *status = process_read(pid, "status", NULL);
    return pid == getpid() || status_number(status, "\nPPid:") == (uint32_t)getpid();
}

GArray *targets_find(const SessionSpec *spec) {
    GArray *pids = targets_everyone();
    for (guint i = pids->len; i-- > 0;)
        if (!is_selected(spec, g_array_index(pids, pid_t, i)) || targets_own(g_array_index(pids, pid_t, i)))
            g_array_remove_index(pids, i);
    return pids;
}

static void add_thread(Pb__TargetProcess *target, pid_t tid) {
    g_autofree char *status = process_read(tid, "status", NULL), *name = read_name(tid);
    g_autofree char *state = status_field(status, "\nState:\t");
    if (!name || strchr("ZX", state[0]))
        return;
    Pb__TargetThread *thread = PB_APPEND(target, threads, message_new(&pb__target_thread__descriptor));
    thread->tid = tid;
    thread->inner_tid = inner_id(status);
    thread->name = g_steal_pointer(&name);
    PB_SET(thread, is_running, state[0] == 'R');
}

/* The same for as long as the process runs this program, and on no other boot. */
static uint64_t identity_of(pid_t pid) {
    g_autofree char *boot = NULL;
    g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL);
    size_t size = 0;
    g_autofree char *vector = process_read(pid, "auxv", &size);
    g_autoptr(GBytes) addresses = g_bytes_new(vector, size);
    return (uint64_t)(g_str_hash(boot ?: "") ^ g_bytes_hash(addresses)) << 32 | pid;
}

static void describe_row(Process *row, pid_t pid, const char *status) {
    row->pid = pid;
    row->name = read_name(pid) ?: g_strdup("");
    row->host = g_strdup(g_get_host_name());
    PB_SET(row, inner_pid, inner_id(status));
    PB_SET(row, parent_pid, status_number(status, "\nPPid:"));
    PB_SET(row, uid, status_number(status, "\nUid:"));
    PB_SET(row, identity, identity_of(pid));
    sd_pid_get_unit(pid, &row->unit);
    sd_pid_get_user_unit(pid, &row->user_unit);

    size_t size = 0;
    g_autofree char *command = process_read(pid, "cmdline", &size);
    for (size_t at = 0; at < MIN(size, 4096) && command[at]; at += strlen(command + at) + 1)
        PB_APPEND(row, command, g_strdup(command + at));
}

Pb__TargetProcess *target_describe(pid_t pid) {
    g_autofree char *status = process_read(pid, "status", NULL);
    if (!status)
        return NULL;
    Pb__TargetProcess *target = message_new(&pb__target_process__descriptor);
    describe_row(target->row = message_new(&pb__process__descriptor), pid, status);
    g_autoptr(GArray) tids = target_threads(pid);
    for (guint i = 0; i < tids->len; i++)
        add_thread(target, g_array_index(tids, pid_t, i));
    return target;
}

static char *cgroup2_mount(void) {
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char *folder = NULL;
    for (struct mntent *entry; mounts && !folder && (entry = getmntent(mounts));)
        folder = g_str_equal(entry->mnt_type, "cgroup2") ? g_strdup(entry->mnt_dir) : NULL;
    if (mounts)
        endmntent(mounts);
    return folder;
}

/* Ends with a slash. Where the perf controller is on a version 1 hierarchy, it is the root. */
static char *cgroup_of(pid_t pid) {
    g_autofree char *lines = process_read(pid, "cgroup", NULL);
    g_autofree char *path = status_field(lines && !strstr(lines, "perf_event") ? lines : NULL, "0::/");
    return *path && !g_str_has_prefix(path, "..") ? g_strconcat("/", path, "/", NULL) : g_strdup("/");
}

int targets_open_cgroup(const GArray *pids) {
    g_autofree char *common = cgroup_of(g_array_index(pids, pid_t, 0));
    for (guint i = 1; i < pids->len; i++) {
        g_autofree char *other = cgroup_of(g_array_index(pids, pid_t, i));
        while (!g_str_has_prefix(other, common)) {
            common[strlen(common) - 1] = '\0';
            strrchr(common, '/')[1] = '\0';
        }
    }
    g_autofree char *mount = common[1] ? cgroup2_mount() : NULL;
    g_autofree char *path = mount ? g_strconcat(mount, common, NULL) : NULL;
    return path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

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

GArray *target_mappings(pid_t pid) {
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", target_living_thread(pid)), *line = NULL;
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

/* The target chooses what its paths lead to, so only a regular file with the right inode is really opened. */
static int open_if_same(const char *path, uint64_t inode) {
    g_auto(Descriptor) handle = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) ||
        (inode && status.st_ino != inode))
        return -1;
    g_autofree char *again = g_strdup_printf("/proc/self/fd/%d", handle);
    return open(again, O_RDONLY | O_CLOEXEC);
}

int target_open_mapped(pid_t pid, const MappedCode *code) {
    pid = target_living_thread(pid);
    /* The first is exact, but takes CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE. */
    g_autofree char *mapped =
        g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, code->start, code->end);
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
    g_autofree char *named = g_strdup_printf("/proc/%d/root%s", pid, code->path);
    int fd = open_if_same(mapped, 0);
    fd = fd >= 0 ? fd : open_if_same(program, code->inode);
    return fd >= 0 ? fd : open_if_same(named, code->inode);
}
