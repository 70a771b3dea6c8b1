#include "daemon/client/client_store.h"

#include <unistd.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"
#include "daemon/runtime/log.h"
#include "daemon/runtime/service.h"

/*
 * A name is a prefix and the fields below, between dots. All names share 128 KiB, so they are in base 36,
 * with just enough of the inode to tell the images of one process apart. Version 0.1 wrote them in full and
 * in decimal.
 */
#define NAME_PREFIX "c."
#define OLD_NAME_PREFIX "client."
#define INODE_MODULUS (36 * 36 * 36)
/* This much is left for the flight recorders, which cannot come back by themselves as a client does. */
#define SPARE_NAME_BYTES (8 * KIB)
/* The hello comes from the client anyway, so it is kept in the arena,
 * in the unused rest of the first unit. */
#define HELLO_POSITION 4096

enum {
    FIELD_INODE,
    FIELD_PID,
    FIELD_UID,
    FIELD_START_TIME,
    N_FIELDS,
};

static char *make_name(const Client *client) {
    const uint64_t values[N_FIELDS] = { client->arena.inode % INODE_MODULUS, client->peer.pid,
                                        client->peer.uid, client->lineage.start_time };
    GString *name = g_string_new("c");
    for (int i = 0; i < N_FIELDS; i++) {
        size_t start = g_string_append_c(name, '.')->len;
        for (uint64_t rest = values[i]; rest > 0; rest /= 36)
            g_string_insert_c(name, (gssize)start, "0123456789abcdefghijklmnopqrstuvwxyz"[rest % 36]);
    }
    return g_string_free(name, false);
}

/* If the write fails for lack of memory, the next daemon reads a hello of zeros. */
static void write_hello(void *context) {
    const Client *client = context;
    G_GNUC_UNUSED ssize_t n = pwrite(client->arena.fd, &client->hello, sizeof(Hello), HELLO_POSITION);
}

static void release_client(void *client) {
    client_unref(client);
}

static void store_arena(void *context) {
    Client *client = context;
    if (!client->has_ended && service_has_room(SPARE_NAME_BYTES)) {
        client->stored_name = make_name(client);
        service_store(client->stored_name, client->arena.fd, release_client, client);
        return;
    }
    if (!client->has_ended)
        log_peer(
            client->peer.uid, client->peer.pid,
            "systemd's descriptor store is full, so events may be missed if it ends while the daemon restarts");
    client_unref(client);
}

void client_store_add(Client *client) {
    if (service_is_supervised() && !client->stored_name)
        worker_submit(client->runtime->chore_worker, write_hello, store_arena, client_ref(client));
}

static void forget(void *name) {
    service_forget(name);
    g_free(name);
}

Latch *client_store_remove_later(Client *client) {
    if (!client->stored_name)
        return NULL;
    return latch_new(client->runtime, forget, g_steal_pointer(&client->stored_name));
}

bool client_store_take(StoredClient *ret) {
    char *name = NULL;
    int fd = service_take_next(NAME_PREFIX, &name), base = fd >= 0 ? 36 : 10;
    if (fd < 0)
        fd = service_take_next(OLD_NAME_PREFIX, &name);
    if (fd < 0)
        return false;
    uint64_t values[N_FIELDS] = { 0 };
    g_auto(GStrv) fields = g_strsplit(strchr(name, '.') + 1, ".", -1);
    for (int i = 0; i < N_FIELDS && fields[i]; i++)
        values[i] = g_ascii_strtoull(fields[i], NULL, base);

    *ret = (StoredClient){
        name, { (pid_t)values[FIELD_PID], values[FIELD_UID] }, values[FIELD_START_TIME], .arena_fd = fd
    };
    read_fully_at(fd, &ret->hello, sizeof(Hello), HELLO_POSITION);
    ret->hello.missed_events = true;
    return true;
}
