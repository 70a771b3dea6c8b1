#include "daemon/lib/base/procfs.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <systemd/sd-login.h>
#include <unistd.h>

#define MAX_ANCESTORS 256
/* Fields of /proc/PID/stat, counted from the one after the name. */
enum {
    STAT_STATE = 0,
    STAT_PARENT = 1,
    STAT_START_TIME = 19,
    STAT_EXIT_CODE = 49,
};

/* From Linux 6.15's <linux/pidfd.h>. */
typedef struct PidfdInfo {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
} PidfdInfo;
#define PIDFD_INFO_WITH_EXIT (1U << 3)
#define PIDFD_GET_INFO_V0 _IOWR(0xff, 11, PidfdInfo)

G_GNUC_PRINTF(1, 2) static char *read_proc(const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *path = g_strdup_vprintf(format, args);
    va_end(args);
    char *contents = NULL;
    g_file_get_contents(path, &contents, NULL, NULL);
    return contents;
}

/* The last number on a line of a status file, or the first. The name's line escapes its newlines. */
static uint32_t status_number(const char *status, const char *label, bool last) {
    const char *at = status ? strstr(status, label) : NULL;
    if (!at)
        return UINT32_MAX;
    at += strlen(label);
    if (last)
        at = (const char *)memrchr(at - 1, '\t', strcspn(at, "\n") + 1) + 1;
    return strtoul(at, NULL, 10);
}

bool procfs_stat(pid_t pid, ProcessStat *ret) {
    g_autofree char *line = read_proc("/proc/%d/stat", pid);
    const char *name_end = line ? strrchr(line, ')') : NULL;
    if (!name_end)
        return false;
    g_auto(GStrv) fields = g_strsplit(name_end + 2, " ", -1);
    if (g_strv_length(fields) <= STAT_EXIT_CODE)
        return false;

    g_autofree char *status = read_proc("/proc/%d/status", pid);
    *ret = (ProcessStat){
        .key = { pid, g_ascii_strtoull(fields[STAT_START_TIME], NULL, 10) },
        .parent = (pid_t)strtol(fields[STAT_PARENT], NULL, 10),
        .uid = status_number(status, "\nUid:\t", false),
        .state = fields[STAT_STATE][0],
        .wait_status = (int)strtol(fields[STAT_EXIT_CODE], NULL, 10),
    };
    return true;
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

/* The first unit on a cgroup's path is the system's; one below a user's manager is that user's. */
static void units_from_hint(const char *cgroups, Lineage *lineage) {
    const char *path = strstr(cgroups, "0::/");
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
    if (!ret->unit && (!exists || stat.state == 'Z'))
        units_from_hint(hello->cgroup, ret);

    /* An orphan has lost its ancestry too. Pids of another namespace mean nothing here. */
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
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *tid; folder && (tid = g_dir_read_name(folder));) {
        g_autofree char *name = read_proc("%s/%s/comm", path, tid);
        g_autofree char *status = in_other_namespace ? read_proc("%s/%s/status", path, tid) : NULL;
        if (!name || !*name)
            continue;
        TaskName task = { .tid = strtoul(tid, NULL, 10) };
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

char *procfs_boot_id(void) {
    return g_strstrip(read_proc("/proc/sys/kernel/random/boot_id") ?: g_strdup(""));
}
