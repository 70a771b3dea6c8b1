#include "daemon/control/server.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/control/control.h"
#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"
#include "daemon/runtime/closer.h"
#include "daemon/runtime/log.h"
#include "daemon/session/session.h"
#include "ipc/clock.h"
#include "ipc/control.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

/* Each waiting hello holds a descriptor in flight, and these count against its user's RLIMIT_NOFILE of 1024.
 */
#define BACKLOG 512
#define MAX_UNCLOSED 512
#define ACCEPTS_PER_TURN 64
#define ACCEPT_PAUSE_NS (20 * NS_PER_MS)
#define NO_GROUP ((gid_t)-1)

struct Server {
    Daemon *daemon;
    int fd;
    char *bound_path;
    int relay_fd;
    Watch *watch;
    Timer pause_timer;
    gid_t admin_group;
    unsigned n_accepted; /* since the queue was last empty */
    GQueue silent;       /* connections that have sent nothing, oldest first */
    GQueue controllers;
};

struct Connection {
    Server *server;
    GQueue *queue; /* NULL once closed */
    GList link;
    int fd;
    Watch *watch;
    Peer peer;
    Charge charge;
    Call *call;
    GPtrArray *tied_sessions;
};

static void delete_when_stopped(Session *session, G_GNUC_UNUSED void *context) {
    session_delete(session);
}

static void release_tied_session(void *context) {
    g_autoptr(Session) session = context;
    /* A file that the caller passed is the caller's capture, so it is finished rather than dropped. */
    if (session->path || !session->spool)
        session_delete(session);
    else if (!session->is_deleted)
        session_stop(session, "its tracedctl has gone", delete_when_stopped, NULL);
}

/* It counts until its last request is answered, so that hanging up does not make room for more. */
static void connection_clear(void *context) {
    charge_refund(&((Connection *)context)->charge);
}

/* Packets that were not read may hold descriptors. */
static void hang_up(int fd) {
    shutdown(fd, SHUT_RDWR);
    close_later(fd);
}

static void connection_close(Connection *connection) {
    if (!connection->queue)
        return;
    g_queue_unlink(g_steal_pointer(&connection->queue), &connection->link);
    watch_free(connection->watch);
    hang_up(connection->fd);
    Call *call = connection->call;
    if (call && call->on_hang_up)
        call->on_hang_up(call->hang_up_context);
    g_ptr_array_unref(connection->tied_sessions);
    g_rc_box_release_full(connection, connection_clear);
}

bool call_is_awaited(const Call *call) {
    return call->connection->queue;
}

void call_tie_session(Call *call, Session *session) {
    if (call_is_awaited(call))
        g_ptr_array_add(call->connection->tied_sessions, session_ref(session));
    else
        release_tied_session(session_ref(session));
}

int call_take_descriptor(Call *call, size_t position, GError **error) {
    if (position < call->descriptors.n && call->descriptors.fds[position] >= 0)
        return g_steal_fd(&call->descriptors.fds[position]);
    fail(error, "the request lacks a descriptor");
    return -1;
}

static bool send_reply(Connection *connection, const Pb__Reply *reply, int fd) {
    size_t size = pb__reply__get_packed_size(reply);
    g_autofree uint8_t *packed = g_malloc(size);
    pb__reply__pack(reply, packed);
    if (size <= CONTROL_MAX_PACKET)
        return message_send(connection->fd, packed, size, &fd, fd >= 0, MSG_DONTWAIT) >= 0;

    g_auto(Descriptor) file = memfd_create("reply", MFD_CLOEXEC);
    Pb__Reply pointer = PB__REPLY__INIT;
    PB_SET(&pointer, in_file, true);
    PB_SET(&pointer, size, size);
    g_autofree uint8_t *packed_pointer = g_malloc(pb__reply__get_packed_size(&pointer));
    return file >= 0 && write_fully(file, packed, size) == size &&
           message_send(connection->fd, packed_pointer, pb__reply__pack(&pointer, packed_pointer), &file, 1,
                        MSG_DONTWAIT) >= 0;
}

void call_reply(Call *call, const Pb__Reply *reply, int fd) {
    Connection *connection = call->connection;
    connection->call = NULL;
    /* An empty packet would read as a hang-up. */
    Pb__Reply versioned = *reply;
    versioned.version = CONTROL_VERSION;
    if (connection->queue && !send_reply(connection, &versioned, fd))
        connection_close(connection);

    if (call->request)
        pb__request__free_unpacked(call->request, NULL);
    descriptors_close_passed(call->peer.uid, &call->descriptors);
    charge_force(&connection->charge, 1);
    if (call->session)
        session_unref(call->session);
    call->daemon->n_busy--;
    g_rc_box_release_full(connection, connection_clear);
    g_free(call);
}

void call_succeed(Call *call) {
    call_reply(call, &(Pb__Reply)PB__REPLY__INIT, -1);
}

void call_fail(Call *call, const GError *error) {
    Pb__Reply reply = PB__REPLY__INIT;
    reply.error = error->message;
    PB_SET(&reply, error_is_usage, g_error_matches(error, TRACED_ERROR, ERROR_USAGE));
    call_reply(call, &reply, -1);
}

static bool is_administrator(const Connection *connection) {
    struct ucred credentials;
    getsockopt(connection->fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){ sizeof(credentials) });
    gid_t admin_group = connection->server->admin_group;
    if (credentials.uid == 0 || credentials.uid == geteuid() || credentials.gid == admin_group)
        return true;

    socklen_t size = 0;
    getsockopt(connection->fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    g_autofree gid_t *groups = g_malloc(size);
    if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof(gid_t); i++)
        if (groups[i] == admin_group)
            return true;
    return false;
}

static void take_request(Connection *connection, const uint8_t *data, size_t size, Descriptors *descriptors) {
    Server *server = connection->server;
    if (connection->queue == &server->silent) {
        g_queue_unlink(&server->silent, &connection->link);
        g_queue_push_tail_link(connection->queue = &server->controllers, &connection->link);
        connection->peer.is_admin = is_administrator(connection);
    }

    Call *call = connection->call = g_new(Call, 1);
    *call = (Call){ server->daemon, g_rc_box_acquire(connection), connection->peer,
                    pb__request__unpack(NULL, size, data), *descriptors };
    descriptors->n = 0;
    server->daemon->n_busy++;
    g_autoptr(GError) error = NULL;
    if (charge_set(&connection->charge, 1 + call->descriptors.n, &error))
        control_handle(call);
    else
        call_fail(call, error);
}

/* Without SO_PEERPIDFD the pid could have been reused since the connect, though only after wrapping around.
 */
static int open_peer(const Connection *connection) {
    int pidfd = -1;
    if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &(socklen_t){ sizeof(pidfd) }) == 0)
        return pidfd;
    return errno == ENOPROTOOPT ? pidfd_open(connection->peer.pid, 0) : -1;
}

static bool take_hello(Connection *connection, const uint8_t *data, size_t size, Descriptors *descriptors,
                       GError **error) {
    Hello hello = { 0 };
    memcpy(&hello, data, MIN(size, sizeof(hello)));
    if (hello.magic != HELLO_MAGIC || size < offsetof(Hello, error))
        return fail(error, "it sent a packet of no known kind");
    if (hello.version < HELLO_OLDEST_VERSION || hello.version > HELLO_VERSION)
        return fail(error, "its libtraced speaks version %u and this daemon version %d; upgrade the daemon",
                    hello.version, HELLO_VERSION);
    if (size < sizeof(hello))
        return fail(error, "its hello is cut short");
    if (hello.error)
        return fail_errno(error, (int)hello.error,
                          "it cannot set up shared memory (see its limits and seccomp filter)");
    if (descriptors->n != 1)
        return fail(error, "its hello came with %zu descriptors instead of one", descriptors->n);
    if (connection->peer.pid == 0)
        return fail(error, "it is outside the daemon's PID namespace");

    int pidfd = open_peer(connection);
    if (pidfd < 0 && (errno == EMFILE || errno == ENFILE))
        return fail_errno(error, errno, "the daemon cannot watch it");
    client_accept(connection->server->daemon, connection->peer, &hello, g_steal_fd(&descriptors->fds[0]),
                  pidfd, 0);
    return true;
}

/* Descriptors that stay in a socket's queue take none of the daemon's. */
static bool may_pass_descriptors(const Connection *connection) {
    Daemon *daemon = connection->server->daemon;
    if (closer_backlog(connection->peer.uid) <= MAX_UNCLOSED)
        return true;
    sessions_note_refusal(daemon, connection->peer,
                          "its user has passed the daemon too many files that do not close");
    return false;
}

static void on_packet(void *context) {
    Connection *connection = context;
    if (!may_pass_descriptors(connection)) {
        connection_close(connection);
        return;
    }

    uint8_t packet[CONTROL_MAX_PACKET];
    Descriptors descriptors;
    ssize_t size = message_receive(connection->fd, packet, sizeof(packet), &descriptors, MSG_DONTWAIT);
    if (size == -EAGAIN)
        return;

    g_autoptr(GError) error = NULL;
    if (size >= CONTROL_MAGIC_SIZE && memcmp(packet, CONTROL_MAGIC, CONTROL_MAGIC_SIZE) == 0 &&
        !connection->call) {
        take_request(connection, packet + CONTROL_MAGIC_SIZE, size - CONTROL_MAGIC_SIZE, &descriptors);
        return;
    }
    if (size == -EMSGSIZE)
        fail(&error, "its packet was too long, or the daemon is out of descriptors");
    else if (size > 0 && connection->queue == &connection->server->silent)
        take_hello(connection, packet, size, &descriptors, &error);
    if (error)
        sessions_note_refusal(connection->server->daemon, connection->peer, error->message);
    descriptors_close_passed(connection->peer.uid, &descriptors);
    connection_close(connection);
}

static bool has_sent(const Connection *connection, const void *magic) {
    char start[CONTROL_MAGIC_SIZE];
    return recv(connection->fd, start, sizeof(start), MSG_PEEK | MSG_DONTWAIT) == sizeof(start) &&
           memcmp(start, magic, sizeof(start)) == 0;
}

static bool has_sent_hello(const Connection *connection) {
    return has_sent(connection, &(uint32_t){ HELLO_MAGIC });
}

/* So that a user's idle connections cannot lock out that user's own programs. */
static bool evict_silent(Server *server, const uid_t *uid) {
    for (GList *link = server->silent.head; link; link = link->next) {
        Connection *connection = link->data;
        if ((uid && connection->peer.uid != *uid) || has_sent(connection, CONTROL_MAGIC))
            continue;
        if (has_sent_hello(connection)) {
            on_packet(connection);
        } else {
            log_peer(connection->peer.uid, connection->peer.pid,
                     "an idle connection was closed to make room");
            connection_close(connection);
        }
        return true;
    }
    return false;
}

static void add_connection(Server *server, int fd) {
    struct ucred credentials;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){ sizeof(credentials) });
    Charge charge = charge_open(server->daemon->quotas, credentials.uid, RESOURCE_CONNECTIONS);
    g_autoptr(GError) error = NULL;
    if (!charge_set(&charge, 1, &error) &&
        !(evict_silent(server, &credentials.uid) && charge_set(&charge, 1, NULL))) {
        log_peer(credentials.uid, credentials.pid, "%s", error->message);
        hang_up(fd);
        return;
    }

    Connection *connection = g_rc_box_new(Connection);
    *connection = (Connection){
        .server = server,
        .queue = &server->silent,
        .link = { .data = connection },
        .fd = fd,
        .watch = loop_watch(server->daemon->loop, fd, on_packet, connection),
        .peer = { credentials.pid, credentials.uid },
        .charge = charge,
        .tied_sessions = g_ptr_array_new_with_free_func(release_tied_session),
    };
    g_queue_push_tail_link(&server->silent, &connection->link);
}

/* A process that finds the queue full cannot tell of its loss, if it ends before there is room. */
static void warn_of_full_queue(Daemon *daemon) {
    for (guint i = 0; i < daemon->sessions->len; i++) {
        Session *session = daemon->sessions->pdata[i];
        if (session->tables)
            session_warn(
                session,
                "%d processes were in the daemon's queue; any that ended while it was full are missing",
                BACKLOG);
    }
}

static void accept_up_to(Server *server, int n) {
    for (int i = 0; i < n && server->watch; i++) {
        int fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0) {
            add_connection(server, fd);
            if (++server->n_accepted == BACKLOG + 1)
                warn_of_full_queue(server->daemon);
        } else if (errno == EAGAIN) {
            server->n_accepted = 0;
            return;
        } else if (evict_silent(server, NULL)) {
            return; /* its descriptor is free only once the closer has run */
        } else {
            /* The socket stays readable, and the loop would spin on it. */
            log_peer(geteuid(), getpid(), "the daemon cannot accept a connection: %s", strerror(errno));
            g_clear_pointer(&server->watch, watch_free);
            timer_arm(&server->pause_timer, server->daemon->loop, monotonic_ns() + ACCEPT_PAUSE_NS);
        }
    }
}

static void on_connection(void *server) {
    accept_up_to(server, ACCEPTS_PER_TURN);
}

static void watch_listener(void *context) {
    Server *server = context;
    server->watch = loop_watch(server->daemon->loop, server->relay_fd, on_connection, server);
}

void server_take_hellos(Server *server) {
    if (!server)
        return;
    accept_up_to(server, BACKLOG + 1);
    for (GList *link = server->silent.head, *next; link; link = next) {
        next = link->next;
        if (has_sent_hello(link->data))
            on_packet(link->data);
    }
}

static int bind_socket(const char *path, GError **error) {
    struct sockaddr_un address;
    int other = message_connect(path, SOCK_NONBLOCK);
    if (other >= 0)
        close(other);
    if (message_address(path, &address) < 0) {
        fail(error, "the socket's path is longer than %zu bytes: %s", sizeof(address.sun_path) - 1, path);
        return -1;
    }
    if (other >= 0 || other == -EAGAIN) {
        fail(error, "another daemon is listening on %s; set TRACED_SOCKET to another path", path);
        return -1;
    }

    struct stat status;
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(path);
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0755);
    g_auto(Descriptor) fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 && chmod(path, 0666) == 0 &&
        listen(fd, BACKLOG) == 0)
        return g_steal_fd(&fd);
    fail(error, "cannot listen on %s: %s; set TRACED_SOCKET to a path that you can write", path,
         strerror(errno));
    return -1;
}

Server *server_new(Daemon *daemon, int passed_fd, GError **error) {
    const char *path = daemon->settings.socket_path ?: message_socket_path();
    int fd = passed_fd >= 0 ? passed_fd : bind_socket(path, error);
    if (fd < 0)
        return NULL;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    /* io_uring lets go of what it polls only some time after a kill, and the socket must close at once. */
    int relay_fd = epoll_create1(EPOLL_CLOEXEC);
    if (relay_fd < 0 ||
        epoll_ctl(relay_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }) < 0) {
        fail_errno(error, errno, "cannot watch the socket");
        return NULL;
    }

    const struct group *group =
        daemon->settings.is_private ? NULL : getgrnam(daemon->settings.admin_group ?: "tracedctl");
    Server *server = g_new(Server, 1);
    *server = (Server){
        .daemon = daemon,
        .fd = fd,
        .relay_fd = relay_fd,
        .bound_path = passed_fd >= 0 ? NULL : g_strdup(path),
        .pause_timer = { .callback = watch_listener, .context = server },
        .admin_group = group ? group->gr_gid : NO_GROUP,
    };
    watch_listener(server);
    return server;
}

void server_free(Server *server) {
    if (!server)
        return;
    if (server->bound_path)
        unlink(server->bound_path);
    timer_disarm(&server->pause_timer);
    watch_free(server->watch);
    close(server->relay_fd);
    close(server->fd);
    while (server->silent.head)
        connection_close(server->silent.head->data);
    while (server->controllers.head)
        connection_close(server->controllers.head->data);
    g_free(server->bound_path);
    g_free(server);
}
