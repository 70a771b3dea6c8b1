/* Conversations with the daemon: any bytes as requests on two connections, with a traced process present. */
#include "daemon/lib/base/io.h"
#include "ipc/control.h"
#include "ipc/message.h"
#include "tests/fuzz/support/rig.h"
#include "tests/system/programs/handmade_arena.h"

#define MAX_STEPS 12

typedef struct Step {
    uint8_t connection : 1, n_fds : 2, waits : 2, hangs_up : 1;
    uint8_t size;
} Step;

/* This process, with one span open. */
static void say_hello(void) {
    g_auto(Descriptor) socket = rig_connect(), arena = sealed_memfd(ARENA_MIN_SIZE, ARENA_SEALS);
    ControlPage *control = arena_map(arena, ARENA_MIN_SIZE);
    arena_add_site(control, SITE_STEP, PB__SITE__KIND__SPAN, "a");
    uint64_t *start = arena_at(control, FIRST_BLOCK), *at = put_sync(start, &(RingSync){ .serial = 1 });
    *at++ = record_word(RECORD_BEGIN, SITE_STEP, 0);
    arena_add_ring(control, FIRST_RING_UNIT)->head += (at - start) * sizeof(*at);
    munmap(control, ARENA_MIN_SIZE);
    message_send(socket, &(Hello){ HELLO_MAGIC, HELLO_VERSION }, sizeof(Hello), &arena, 1, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int sockets[] = { rig_connect(), rig_connect() };
    for (int i = 0; i < MAX_STEPS && size > 0; i++) {
        Step step;
        uint8_t packet[CONTROL_MAGIC_SIZE + UINT8_MAX] = CONTROL_MAGIC;
        take_bytes(&data, &size, &step, sizeof(step));
        take_bytes(&data, &size, packet + CONTROL_MAGIC_SIZE, step.size);

        g_auto(Descriptor) file = memfd_create("file", MFD_CLOEXEC);
        int *socket = &sockets[step.connection];
        if (step.size == 0)
            say_hello();
        else
            message_send(*socket, packet, CONTROL_MAGIC_SIZE + step.size, (int[]){ file, file, file },
                         step.n_fds, 0);
        if (step.hangs_up) {
            close(*socket);
            *socket = rig_connect();
        }
        for (int n = 0; n < step.waits * step.waits; n++)
            rig_catch_up();
    }
    close(sockets[0]);
    close(sockets[1]);
    rig_reset();
    return 0;
}
