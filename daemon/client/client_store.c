#include "daemon/client/client_store.h"

#include <inttypes.h>
#include <unistd.h>

#include "daemon/lib/base/io.h"
#include "daemon/runtime/service.h"

#define NAME_PREFIX "client."
/* The hello comes from the client anyway, so it is kept in the arena, in the unused rest of the first unit.
 */
#define HELLO_POSITION 4096

enum {
    FIELD_INODE,
    FIELD_PID,
    FIELD_UID,
    FIELD_START_TIME,
    N_FIELDS,
};

static char *stored_name(const Client *client) {
    return g_strdup_printf(NAME_PREFIX "%" PRIu64 ".%d.%u.%" PRIu64, (uint64_t)client->arena.inode,
                           client->peer.pid, client->peer.uid,
                           client->adopted_start_time ?: client->lineage.start_time);
}

/* If the write fails for lack of memory, the next daemon reads a hello of zeros. */
static void write_hello(void *context) {
    const Client *client = context;
    G_GNUC_UNUSED ssize_t n = pwrite(client->arena.fd, &client->hello, sizeof(Hello), HELLO_POSITION);
}

static void release_client(void *client) {
    client_unref(client);
}

void client_store_add(Client *client) {
    /* The store has an adopted client already. */
    if (!service_is_supervised() || client->adopted_start_time)
        return;
    g_autofree char *name = stored_name(client);
    /* The same worker sends the descriptor, so the hello is in place by then. */
    worker_submit(client->runtime->chore_worker, write_hello, NULL, client_ref(client));
    service_store(name, client->arena.fd, release_client, client);
}

void client_store_remove(const Client *client) {
    g_autofree char *name = stored_name(client);
    service_forget(name);
}

bool client_store_take(StoredClient *ret) {
    g_autofree char *name = NULL;
    int fd = service_take_next(NAME_PREFIX, &name);
    if (fd < 0)
        return false;
    uint64_t values[N_FIELDS] = { 0 };
    g_auto(GStrv) fields = g_strsplit(name + strlen(NAME_PREFIX), ".", -1);
    for (int i = 0; i < N_FIELDS && fields[i]; i++)
        values[i] = g_ascii_strtoull(fields[i], NULL, 10);

    *ret = (StoredClient){ { (pid_t)values[FIELD_PID], values[FIELD_UID] },
                           values[FIELD_START_TIME],
                           .arena_fd = fd };
    read_fully_at(fd, &ret->hello, sizeof(Hello), HELLO_POSITION);
    ret->hello.missed_events = true;
    return true;
}
