#include "daemon/runtime/service.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"
#include "daemon/session/session.h"
#include "ipc/clock.h"

#define STATUS_DELAY_NS (100 * NS_PER_MS)
/* What the kernel said of a client is kept in its descriptor's name, where the client cannot change it. */
#define CLIENT_PREFIX "client."
#define MEMORY_PREFIX "keep."
/* The hello is the client's own word anyway, so it is kept in its arena, in the unused rest of the first
 * unit. */
#define KEPT_HELLO_POSITION 4096
enum {
    FIELD_INODE,
    FIELD_PID,
    FIELD_UID,
    FIELD_START_TIME,
    N_FIELDS,
};

typedef struct Notification {
    char *text;
    Client *client; /* whose arena goes with it, or NULL */
} Notification;

/* A process has one service manager. */
static bool is_supervised;
static char **passed_names;
static int64_t watchdog_interval_ns;
static Timer watchdog_timer, status_timer;

static void send_notification(void *context) {
    const Notification *notification = context;
    const Client *client = notification->client;
    if (client && pwrite(client->arena.fd, &client->hello, sizeof(Hello), KEPT_HELLO_POSITION) < 0)
        return;
    sd_pid_notify_with_fds(0, false, notification->text, client ? &client->arena.fd : NULL, client != NULL);
}

static void finish_notification(void *context) {
    g_autofree Notification *notification = context;
    g_free(notification->text);
    if (notification->client)
        client_unref(notification->client);
}

/* Off the drain thread, because a busy service manager makes the sender wait. Takes the text. */
static void notify(Daemon *daemon, char *text, Client *client) {
    if (!is_supervised) {
        g_free(text);
        return;
    }
    Notification notification = { text, client ? client_ref(client) : NULL };
    worker_submit(daemon->chore_worker, send_notification, finish_notification,
                  g_memdup2(&notification, sizeof(notification)));
}

static void feed_watchdog(void *context) {
    Daemon *daemon = context;
    sd_notify(false, "WATCHDOG=1");
    timer_arm(&watchdog_timer, daemon->loop, monotonic_ns() + watchdog_interval_ns);
}

static void report_status(void *context) {
    Daemon *daemon = context;
    unsigned n_running = 0;
    for (guint i = 0; i < daemon->sessions->len; i++)
        n_running += ((Session *)daemon->sessions->pdata[i])->tables != NULL;
    notify(daemon,
           g_strdup_printf("STATUS=Processes: %u. Sessions: %u, of which running: %u.",
                           g_hash_table_size(daemon->clients), daemon->sessions->len, n_running),
           NULL);
}

int service_open(Daemon *daemon) {
    is_supervised = g_getenv("NOTIFY_SOCKET") && !daemon->settings.is_private;
    status_timer = (Timer){ .callback = report_status, .context = daemon };
    watchdog_timer = (Timer){ .callback = feed_watchdog, .context = daemon };
    uint64_t watchdog_us;
    if (is_supervised && sd_watchdog_enabled(false, &watchdog_us) > 0) {
        watchdog_interval_ns = (int64_t)watchdog_us * NS_PER_US / 2;
        feed_watchdog(daemon);
    }

    int n = sd_listen_fds_with_names(false, &passed_names);
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + n; fd++)
        if (sd_is_socket_unix(fd, SOCK_SEQPACKET, true, NULL, 0) > 0)
            return fd;
    return -1;
}

static void adopt_client(Daemon *daemon, int fd, const char *name) {
    uint64_t values[N_FIELDS] = { 0 };
    g_auto(GStrv) fields = g_strsplit(name + strlen(CLIENT_PREFIX), ".", -1);
    for (int i = 0; i < N_FIELDS && fields[i]; i++)
        values[i] = g_ascii_strtoull(fields[i], NULL, 10);

    Peer peer = { .pid = (pid_t)values[FIELD_PID], .uid = values[FIELD_UID] };
    Hello hello = { 0 };
    read_fully_at(fd, &hello, sizeof(hello), KEPT_HELLO_POSITION);
    hello.missed_events = true;
    client_accept(daemon, peer, &hello, fd, pidfd_open(peer.pid, 0), values[FIELD_START_TIME]);
}

static void drop_unclaimed(Daemon *daemon, int fd, const char *name) {
    close(fd);
    notify(daemon, g_strconcat("FDSTOREREMOVE=1\nFDNAME=", name, NULL), NULL);
}

void service_adopt_clients(Daemon *daemon) {
    for (int i = 0; passed_names && passed_names[i]; i++)
        if (g_str_has_prefix(passed_names[i], CLIENT_PREFIX))
            adopt_client(daemon, SD_LISTEN_FDS_START + i, passed_names[i]);
        else if (g_str_has_prefix(passed_names[i], MEMORY_PREFIX))
            drop_unclaimed(daemon, SD_LISTEN_FDS_START + i, passed_names[i]);
    g_clear_pointer(&passed_names, g_strfreev);
}

void service_close(Daemon *daemon) {
    timer_disarm(&watchdog_timer);
    timer_disarm(&status_timer);
    notify(daemon, g_strdup("STOPPING=1"), NULL);
}

bool service_is_supervised(void) {
    return is_supervised;
}

void service_ready(Daemon *daemon) {
    report_status(daemon);
    notify(daemon, g_strdup("READY=1"), NULL);
}

void service_reloading(Daemon *daemon) {
    notify(daemon, g_strdup_printf("RELOADING=1\nMONOTONIC_USEC=%" PRId64, monotonic_ns() / NS_PER_US), NULL);
}

void service_note_change(Daemon *daemon) {
    if (is_supervised && !status_timer.position && !daemon->stopping)
        timer_arm(&status_timer, daemon->loop, monotonic_ns() + STATUS_DELAY_NS);
}

static char *store_request(const char *action, const Client *client) {
    return g_strdup_printf("%s\nFDNAME=" CLIENT_PREFIX "%" PRIu64 ".%d.%u.%" PRIu64, action,
                           (uint64_t)client->arena.inode, client->peer.pid, client->peer.uid,
                           client->adopted_start_time ?: client->lineage.start_time);
}

/* The store has its own copy of an adopted one already. */
void service_keep_client(Client *client) {
    if (!client->adopted_start_time)
        notify(client->daemon, store_request("FDSTORE=1\nFDPOLL=0", client), client);
}

void service_forget_client(Client *client) {
    notify(client->daemon, store_request("FDSTOREREMOVE=1", client), NULL);
}

static char *memory_name(const Session *session) {
    return g_strdup_printf(MEMORY_PREFIX "%" PRIx64, session->id);
}

typedef struct Memory {
    char *name;
    int fd;
} Memory;

static void send_memory(void *context) {
    g_autofree Memory *memory = context;
    g_autofree char *name = memory->name;
    g_autofree char *text = g_strconcat("FDSTORE=1\nFDPOLL=0\nFDNAME=", name, NULL);
    g_auto(Descriptor) fd = memory->fd;
    sd_pid_notify_with_fds(0, false, text, &fd, 1);
}

/* systemd ignores a descriptor that it has already. */
void service_keep_memory(Session *session, int fd) {
    if (is_supervised)
        worker_submit(
            session->daemon->chore_worker, send_memory, NULL,
            g_memdup2(&(Memory){ memory_name(session), fcntl(fd, F_DUPFD_CLOEXEC, 0) }, sizeof(Memory)));
}

void service_forget_memory(Session *session) {
    g_autofree char *name = memory_name(session);
    notify(session->daemon, g_strconcat("FDSTOREREMOVE=1\nFDNAME=", name, NULL), NULL);
}

int service_take_memory(Session *session) {
    g_autofree char *name = memory_name(session);
    for (int i = 0; passed_names && passed_names[i]; i++)
        if (g_str_equal(passed_names[i], name)) {
            passed_names[i][0] = '\0';
            return SD_LISTEN_FDS_START + i;
        }
    return -1;
}
