/* One byte that chooses the descriptors, then any bytes as the first packet on a connection. */
#include "daemon/lib/base/io.h"
#include "ipc/control.h"
#include "ipc/message.h"
#include "tests/fuzz/support/rig.h"
#include "tests/system/programs/handmade_arena.h"

typedef struct Choice {
    uint8_t n_fds : 2, size : 2, unsealed : 1, gone : 1, repeated : 1;
} Choice;

static void say(Choice choice, const uint8_t *data, size_t size, int arena) {
    /* The hints count only for a process that /proc lacks, which no real sender here can be. */
    if (choice.gone) {
        Hello hello;
        take_bytes(&data, &size, &hello, sizeof(hello));
        clients_accept(rig_manager()->clients, (Peer){ INT32_MAX, getuid() }, &hello, dup(arena), -1, 0);
    } else {
        g_auto(Descriptor) socket = rig_connect();
        message_send(socket, data, size, (int[]){ arena, arena, arena }, choice.n_fds, 0);
    }
    rig_catch_up();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const size_t sizes[] = { ARENA_MIN_SIZE, ARENA_MAX_SIZE, ARENA_MIN_SIZE + 1, 0 };
    Choice choice;
    take_bytes(&data, &size, &choice, sizeof(choice));
    if (size >= CONTROL_MAGIC_SIZE && memcmp(data, CONTROL_MAGIC, CONTROL_MAGIC_SIZE) == 0)
        return 0;

    g_auto(Descriptor) capture = memfd_create("capture", MFD_CLOEXEC);
    g_auto(Descriptor) arena = sealed_memfd(sizes[choice.size], choice.unsealed ? 0 : ARENA_SEALS);
    Session *session = rig_start_session((char *[]){ "all", "unit=a*", "user-unit=b", NULL }, capture);
    for (int i = 0; i <= choice.repeated; i++)
        say(choice, data, size, arena);
    rig_check_session(session, capture);
    rig_reset();
    return 0;
}
