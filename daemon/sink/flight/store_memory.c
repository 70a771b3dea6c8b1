#include "daemon/sink/flight/store_memory.h"

#include <inttypes.h>
#include <unistd.h>

#include "daemon/runtime/service.h"

#define MEMORY_PREFIX "keep."

char *store_memory_name(const Session *session) {
    return g_strdup_printf(MEMORY_PREFIX "%" PRIx64, session_id(session));
}

static void release_store(void *store) {
    store_unref(store);
}

void store_memory_keep(const Session *session, Store *store) {
    g_autofree char *name = store_memory_name(session);
    service_store(name, blocks_fd(store->blocks), release_store, store_ref(store));
}

void store_memory_forget(const Session *session) {
    g_autofree char *name = store_memory_name(session);
    service_forget(name);
}

void store_memory_forget_named(const char *name) {
    service_forget(name);
}

int store_memory_recover(const Session *session, const char *path) {
    g_autofree char *name = store_memory_name(session), *image_path = g_strconcat(path, IMAGE_SUFFIX, NULL);
    int fd = service_take(name);
    if (fd < 0)
        fd = blocks_load(image_path);
    /* If the image stayed, it could come back after the events that follow it. */
    unlink(image_path);
    return fd;
}

void store_memory_drop_unclaimed(void) {
    char *name;
    for (int fd; (fd = service_take_next(MEMORY_PREFIX, &name)) >= 0; g_free(name)) {
        close(fd);
        service_forget(name);
    }
}
