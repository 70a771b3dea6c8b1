#include "daemon/runtime/service.h"

#include <systemd/sd-daemon.h>

#include "daemon/lib/base/units.h"
#include "ipc/clock.h"

typedef struct Notification {
    char *text;
    int fd; /* -1 if no descriptor goes with the text */
} Notification;

/* A process has one service manager, so this state is global. */
static Runtime *supervised; /* NULL without systemd */
static char **passed_names;
static int64_t watchdog_interval_ns;
static Timer watchdog_timer;

static void send_notification(void *context) {
    g_autofree Notification *notification = context;
    sd_pid_notify_with_fds(0, false, notification->text, &notification->fd, notification->fd >= 0);
    g_free(notification->text);
}

/* A worker sends the text, and frees it, because a busy service manager makes the sender wait. */
static void notify(char *text, int fd) {
    worker_submit(supervised->chore_worker, send_notification, NULL,
                  g_memdup2(&(Notification){ text, fd }, sizeof(Notification)));
}

void service_notify(const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (supervised)
        notify(g_strdup_vprintf(format, args), -1);
    va_end(args);
}

static void ping_watchdog(G_GNUC_UNUSED void *context) {
    sd_notify(false, "WATCHDOG=1");
    timer_arm(&watchdog_timer, supervised->loop, monotonic_ns() + watchdog_interval_ns);
}

int service_open(Runtime *runtime) {
    supervised = g_getenv("NOTIFY_SOCKET") && !runtime->settings.is_private ? runtime : NULL;
    watchdog_timer = (Timer){ .callback = ping_watchdog };
    uint64_t watchdog_us;
    if (supervised && sd_watchdog_enabled(false, &watchdog_us) > 0) {
        watchdog_interval_ns = (int64_t)watchdog_us * NS_PER_US / 2;
        ping_watchdog(NULL);
    }

    int n = sd_listen_fds_with_names(false, &passed_names);
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + n; fd++)
        if (sd_is_socket_unix(fd, SOCK_SEQPACKET, true, NULL, 0) > 0)
            return fd;
    return -1;
}

void service_close(void) {
    timer_disarm(&watchdog_timer);
    g_clear_pointer(&passed_names, g_strfreev);
    service_notify("STOPPING=1");
}

bool service_is_supervised(void) {
    return supervised;
}

/* systemd ignores a descriptor that it has already. */
void service_store(const char *name, int fd, Callback *done, void *context) {
    if (!supervised) {
        done(context);
        return;
    }
    notify(g_strconcat("FDSTORE=1\nFDPOLL=0\nFDNAME=", name, NULL), fd);
    /* Waits until the descriptor has been sent. */
    worker_after(supervised->chore_worker, done, context);
}

void service_forget(const char *name) {
    service_notify("FDSTOREREMOVE=1\nFDNAME=%s", name);
}

/* An empty name marks a descriptor that has been taken. */
static int take_passed(int index) {
    passed_names[index][0] = '\0';
    return SD_LISTEN_FDS_START + index;
}

int service_take(const char *name) {
    for (int i = 0; passed_names && passed_names[i]; i++)
        if (g_str_equal(passed_names[i], name))
            return take_passed(i);
    return -1;
}

int service_take_next(const char *prefix, char **ret_name) {
    for (int i = 0; passed_names && passed_names[i]; i++)
        if (g_str_has_prefix(passed_names[i], prefix)) {
            *ret_name = g_strdup(passed_names[i]);
            return take_passed(i);
        }
    return -1;
}
