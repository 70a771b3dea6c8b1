#include "daemon/lib/base/procfs.h"

#include <sys/ioctl.h>
#include <systemd/sd-login.h>
#include <unistd.h>

#define MAX_ANCESTORS 256
/* These are fields of /proc/PID/stat, counted from the one after the name. */
enum {
    STAT_STATE = 0,
    STAT_PARENT = 1,
    STAT_START_TIME = 19,
    STAT_EXIT_CODE = 49,
};

/* Older headers lack these definitions, which came with Linux 6.15. */
typedef struct PidfdInfo {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
} PidfdInfo;
#define PIDFD_INFO_WITH_EXIT (1U << 3)
#define PIDFD_GET_INFO_V0 _IOWR(0xff, 11, PidfdInfo)

char *procfs_read(pid_t pid, const char *name, size_t *ret_size) {
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    g_file_get_contents(path, &text, ret_size, NULL);
    return text;
}

char *procfs_path(pid_t pid, const char *path) {
    return g_strdup_printf("/proc/%d/%s/%s", pid, g_path_is_absolute(path) ? "root" : "cwd", path);
}

char *procfs_boot_id(void) {
    char *id = NULL;
    g_file_get_contents("/proc/sys/kernel/random/boot_id", &id, NULL, NULL);
    return g_strstrip(id ?: g_strdup(""));
}

int64_t procfs_clock_offset_ns(void) {
    g_autofree char *offsets = NULL;
    g_file_get_contents("/proc/self/timens_offsets", &offsets, NULL, NULL);
    char *at = offsets ? strstr(offsets, "monotonic") : NULL;
    int64_t seconds = at ? strtoll(at + strlen("monotonic"), &at, 10) : 0;
    return at ? seconds * 1000000000 + strtoll(at, NULL, 10) : 0;
}

static GArray *ids_in(const char *path) {
    GArray *ids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        pid_t id = (pid_t)strtol(name, NULL, 10);
        if (id > 0)
            g_array_append_val(ids, id);
    }
    return ids;
}

GArray *procfs_pids(void) {
    return ids_in("/proc");
}

GArray *procfs_tids(pid_t pid) {
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    return ids_in(path);
}

bool pids_contain(const GArray *pids, pid_t pid) {
    for (guint i = 0; i < pids->len; i++)
        if (g_array_index(pids, pid_t, i) == pid)
            return true;
    return false;
}

/* Returns the first or last number on a line of a status file. A name cannot forge a line: newlines are
 * escaped. */
static uint32_t status_number(const char *status, const char *label, bool last) {
    const char *at = status ? strstr(status, label) : NULL;
    if (!at)
        return UINT32_MAX;
    at += strlen(label);
    if (last)
        at = (const char *)memrchr(at - 1, '\t', strcspn(at, "\n") + 1) + 1;
    return strtoul(at, NULL, 10);
}

/* Returns a field of the line in /proc/PID/stat, or NULL.
 * The name before the fields may hold any character. */
static const char *stat_field(const char *line, int index) {
    const char *at = line ? strrchr(line, ')') : NULL;
    for (int i = 0; at && i <= index; i++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : NULL;
}

static bool read_parent(const char *line, pid_t pid, ProcessKey *ret_key, pid_t *ret_parent) {
    if (!stat_field(line, STAT_EXIT_CODE))
        return false;
    *ret_key = (ProcessKey){ pid, g_ascii_strtoull(stat_field(line, STAT_START_TIME), NULL, 10) };
    *ret_parent = (pid_t)strtol(stat_field(line, STAT_PARENT), NULL, 10);
    return true;
}

bool procfs_parent(pid_t pid, ProcessKey *ret_key, pid_t *ret_parent) {
    g_autofree char *line = procfs_read(pid, "stat", NULL);
    return read_parent(line, pid, ret_key, ret_parent);
}

bool procfs_stat(pid_t pid, ProcessStat *ret) {
    g_autofree char *line = procfs_read(pid, "stat", NULL);
    if (!read_parent(line, pid, &ret->key, &ret->parent))
        return false;
    g_autofree char *status = procfs_read(pid, "status", NULL);
    ret->group = (pid_t)status_number(status, "\nTgid:\t", false);
    ret->inner_pid = (pid_t)status_number(status, "\nNSpid:\t", true);
    ret->uid = status_number(status, "\nUid:\t", false);
    ret->state = *stat_field(line, STAT_STATE);
    ret->wait_status = (int)strtol(stat_field(line, STAT_EXIT_CODE), NULL, 10);
    const char *name = strchr(line, '(') + 1;
    g_strlcpy(ret->name, name, MIN((size_t)(strrchr(line, ')') - name) + 1, sizeof(ret->name)));
    return true;
}

static bool is_alive(pid_t tid) {
    ProcessStat stat;
    return procfs_stat(tid, &stat) && !process_has_ended(&stat);
}

pid_t procfs_living_thread(pid_t pid) {
    g_autoptr(GArray) tids = is_alive(pid) ? NULL : procfs_tids(pid);
    for (guint i = 0; tids && i < tids->len; i++)
        if (is_alive(g_array_index(tids, pid_t, i)))
            return g_array_index(tids, pid_t, i);
    return pid;
}

static bool is_listed(const GArray *ancestors, pid_t pid) {
    for (guint i = 0; i < ancestors->len; i++)
        if (g_array_index(ancestors, ProcessKey, i).pid == pid)
            return true;
    return false;
}

static void add_ancestors_from(GArray *ancestors, pid_t pid) {
    for (ProcessStat stat;
         pid > 0 && ancestors->len < MAX_ANCESTORS && !is_listed(ancestors, pid) && procfs_stat(pid, &stat);
         pid = stat.parent)
        g_array_append_val(ancestors, stat.key);
}

/*
 * Reads the units from the text of a cgroup file. The first unit on the path is the system's, and a unit
 * below a user's manager is that user's. With cgroup v1, systemd keeps the path in a hierarchy of its own.
 */
static void units_from_hint(const char *cgroups, Lineage *lineage) {
    const char *path = strstr(cgroups, ":name=systemd:/") ?: strstr(cgroups, "0::/");
    if (!path)
        return;
    g_autofree char *line = g_strndup(path, strcspn(path, "\n"));
    g_auto(GStrv) parts = g_strsplit(line, "/", -1);
    for (char **part = parts; *part && !lineage->user_unit; part++) {
        if (!g_str_has_suffix(*part, ".service") && !g_str_has_suffix(*part, ".scope"))
            continue;
        if (!lineage->unit)
            lineage->unit = strdup(*part);
        else if (g_str_has_prefix(lineage->unit, "user@"))
            lineage->user_unit = strdup(*part);
    }
    lineage->units_are_hints = true;
}

void procfs_lineage(pid_t pid, uid_t uid, const Hello *hello, Lineage *ret) {
    *ret = (Lineage){ .ancestors = g_array_new(false, false, sizeof(ProcessKey)) };
    sd_pid_get_unit(pid, &ret->unit);
    sd_pid_get_user_unit(pid, &ret->user_unit);

    ProcessStat stat;
    bool exists = procfs_stat(pid, &stat);
    if (exists) {
        ret->start_time = stat.key.start_time;
        add_ancestors_from(ret->ancestors, stat.parent);
    }
    if (!hello)
        return;
    if (!ret->unit && (!exists || stat.state == 'Z'))
        units_from_hint(hello->cgroup, ret);

    /* An orphan has lost its ancestors, so the hello's are added,
     * unless they are pids of another namespace. */
    for (int i = 0; hello->pid == (uint32_t)pid && i < HELLO_MAX_ANCESTORS && hello->ancestors[i]; i++) {
        pid_t ancestor = (pid_t)hello->ancestors[i];
        if (!is_listed(ret->ancestors, ancestor) && procfs_stat(ancestor, &stat) &&
            (uid == 0 || stat.uid == uid))
            add_ancestors_from(ret->ancestors, ancestor);
    }
}

void lineage_clear(Lineage *lineage) {
    g_clear_pointer(&lineage->ancestors, g_array_unref);
    g_clear_pointer(&lineage->unit, free);
    g_clear_pointer(&lineage->user_unit, free);
}

GArray *procfs_tasks(pid_t pid, bool in_other_namespace) {
    GArray *tasks = g_array_new(false, false, sizeof(TaskName));
    g_autoptr(GArray) tids = procfs_tids(pid);
    for (guint i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        g_autofree char *name = procfs_read(tid, "comm", NULL);
        g_autofree char *status = in_other_namespace ? procfs_read(tid, "status", NULL) : NULL;
        if (!name || !*name)
            continue;
        TaskName task = { .tid = tid };
        task.inner_tid = in_other_namespace ? status_number(status, "\nNSpid:\t", true) : task.tid;
        g_strlcpy(task.name, name, MIN(strlen(name), sizeof(task.name)));
        g_array_append_val(tasks, task);
    }
    return tasks;
}

bool procfs_wait_status(ProcessKey key, uid_t uid, int pidfd, int *ret) {
    /* /proc answers until the process is reaped, and the pidfd from then on. */
    ProcessStat stat;
    if (procfs_stat(key.pid, &stat) && stat.key.start_time == key.start_time && stat.state == 'Z' &&
        (stat.wait_status != 0 || geteuid() == 0 || geteuid() == uid)) {
        *ret = stat.wait_status;
        return true;
    }
    PidfdInfo info = { .mask = PIDFD_INFO_WITH_EXIT };
    if (pidfd < 0 || ioctl(pidfd, PIDFD_GET_INFO_V0, &info) < 0 || !(info.mask & PIDFD_INFO_WITH_EXIT))
        return false;
    *ret = info.exit_code;
    return true;
}
