#include "daemon/runtime/service.h"

#include <systemd/sd-daemon.h>

#include "daemon/lib/base/units.h"
#include "ipc/clock.h"

/*
 * systemd passes all the names back in one environment variable, and the kernel refuses to run a program with
 * a longer string than 128 KiB.
 */
#define MAX_NAME_BYTES (127 * KIB)

typedef struct Notification {
    char *text;
    char *key; /* a later notification with the same key replaces this one while it waits; or NULL */
    int fd;    /* -1 if no descriptor goes with the text */
    Callback *done;
    void *context;
} Notification;

/*
 * A process has one service manager, so this state is global. A busy service manager makes the sender wait,
 * so a worker that does nothing else sends the notifications, one at a time. The others wait on the main
 * thread, where they can still be replaced or cancelled, so their number stays bounded however long that
 * takes.
 */
static Runtime *supervised; /* NULL without systemd */
static Worker *sender;
static GQueue waiting;
static bool is_sending;
static GHashTable *stored_names; /* also those that are on their way */
static size_t n_name_bytes;
static char **passed_names;
static int64_t watchdog_interval_ns;
static Timer watchdog_timer;

static void notification_free(Notification *notification) {
    if (notification->done)
        notification->done(notification->context);
    g_free(notification->text);
    g_free(notification->key);
    g_free(notification);
}

static void send_notification(void *context) {
    const Notification *notification = context;
    sd_pid_notify_with_fds(0, false, notification->text, &notification->fd, notification->fd >= 0);
}

static void send_next(void *sent) {
    if (sent)
        notification_free(sent);
    else
        runtime_hold(supervised);
    is_sending = waiting.length > 0;
    if (is_sending)
        worker_submit(sender, send_notification, send_next, g_queue_pop_head(&waiting));
    else
        runtime_release(supervised);
}

/* Returns whether a notification with this key was waiting. */
static bool cancel(const char *key) {
    for (GList *link = waiting.tail; link; link = link->prev) {
        Notification *notification = link->data;
        if (g_strcmp0(notification->key, key) == 0) {
            g_queue_delete_link(&waiting, link);
            notification_free(notification);
            return true;
        }
    }
    return false;
}

static void notify(Notification notification) {
    g_queue_push_tail(&waiting, g_memdup2(&notification, sizeof(notification)));
    if (!is_sending)
        send_next(NULL);
}

void service_notify(const char *format, ...) {
    if (!supervised)
        return;
    va_list args;
    va_start(args, format);
    char *text = g_strdup_vprintf(format, args), *key = g_strndup(text, strcspn(text, "="));
    va_end(args);
    cancel(key);
    notify((Notification){ text, key, -1 });
}

/* The main thread asks for each ping, so the watchdog still notices if that thread hangs. */
static void ping_watchdog(G_GNUC_UNUSED void *context) {
    service_notify("WATCHDOG=1");
    if (waiting.length > 1)
        g_queue_push_head(&waiting, g_queue_pop_tail(&waiting));
    timer_arm(&watchdog_timer, supervised->loop, monotonic_ns() + watchdog_interval_ns);
}

static void note_stored(const char *name) {
    if (g_hash_table_add(stored_names, g_strdup(name)))
        n_name_bytes += strlen(name) + 1;
}

int service_open(Runtime *runtime) {
    stored_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (g_getenv("NOTIFY_SOCKET") && !runtime->settings.is_private)
        sender = worker_new(runtime->loop, "notify", NULL);
    supervised = sender ? runtime : NULL;
    watchdog_timer = (Timer){ .callback = ping_watchdog };
    uint64_t watchdog_us;
    if (supervised && sd_watchdog_enabled(false, &watchdog_us) > 0) {
        watchdog_interval_ns = (int64_t)watchdog_us * NS_PER_US / 2;
        ping_watchdog(NULL);
    }

    int n = sd_listen_fds_with_names(false, &passed_names);
    for (int i = 0; i < n; i++)
        note_stored(passed_names[i]);
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + n; fd++)
        if (sd_is_socket_unix(fd, SOCK_SEQPACKET, true, NULL, 0) > 0)
            return fd;
    return -1;
}

void service_close(void) {
    timer_disarm(&watchdog_timer);
    service_notify("STOPPING=1");
}

void service_free(void) {
    g_clear_pointer(&sender, worker_free);
    g_clear_pointer(&passed_names, g_strfreev);
    g_clear_pointer(&stored_names, g_hash_table_unref);
    n_name_bytes = 0;
    supervised = NULL;
}

bool service_is_supervised(void) {
    return supervised;
}

bool service_has_room(size_t n_spare_bytes) {
    return n_name_bytes + n_spare_bytes < MAX_NAME_BYTES;
}

/* systemd ignores a descriptor that it has already. */
void service_store(const char *name, int fd, Callback *done, void *context) {
    if (!supervised || !service_has_room(strlen(name))) {
        done(context);
        return;
    }
    /* Only a name that is new to the store can be taken back by cancelling its notification. */
    char *key = g_hash_table_contains(stored_names, name) ? NULL : g_strdup(name);
    note_stored(name);
    notify((Notification){ g_strconcat("FDSTORE=1\nFDPOLL=0\nFDNAME=", name, NULL), key, fd, done, context });
}

void service_forget(const char *name) {
    if (!supervised || !g_hash_table_remove(stored_names, name))
        return;
    n_name_bytes -= strlen(name) + 1;
    if (!cancel(name))
        notify((Notification){ g_strconcat("FDSTOREREMOVE=1\nFDNAME=", name, NULL), NULL, -1 });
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
