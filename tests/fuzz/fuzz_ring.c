/*
 * A client's arena. An input is a byte of choices and a list of steps, each of which adds records, overwrites
 * part of the arena or has the daemon drain it. tests/fuzz/make_corpus.py writes well-formed ones.
 */
#include <sys/eventfd.h>

#include "daemon/client/trim.h"
#include "daemon/lib/base/io.h"
#include "tests/fuzz/support/rig.h"
#include "tests/system/programs/handmade_arena.h"

#define SIZE (8 * ARENA_UNIT)
#define PID INT32_MAX

typedef struct Choice {
    uint8_t uses_counter : 1, second_session : 2;
} Choice;

static char *second_options[4][10] = {
    { NULL },
    { "all", "filter=a|b" },
    { "all", "max-events=5" },
    { "all", "keep=1M", "trigger=slow:a>1us", "trigger=tick", "trigger=late:b>1us", "trigger=counter:b>9",
      "trigger=stuck:c>1s", "trigger=crash" },
};

typedef enum StepKind {
    STEP_RECORDS,
    STEP_NEXT_BLOCK,
    STEP_DRAIN,
    STEP_WRITE_CONTROL,
    STEP_WRITE_NAMES,
    STEP_WRITE_HEADER,
    STEP_PAUSE,
    STEP_TRIM,
    N_STEP_KINDS,
} StepKind;

typedef struct Step {
    uint8_t kind, n_words, offset; /* in words too */
} Step;

static void take_step(Client *client, Session *session, ControlPage *control, Step step, const void *words) {
    RingHeader *ring = arena_at(control, FIRST_RING_UNIT * ARENA_UNIT);
    size_t size = step.n_words * sizeof(uint64_t);
    uint64_t head = ring->head % (SIZE - 2 * RING_BLOCK_SIZE),
             next = (head / RING_BLOCK_SIZE + 1) * RING_BLOCK_SIZE;
    switch (step.kind % N_STEP_KINDS) {
    case STEP_RECORDS:
        memcpy(arena_at(control, head), words, size);
        ring->head = head + size;
        break;
    case STEP_NEXT_BLOCK:
        memcpy(arena_at(control, head), (uint64_t[]){ note_word(NOTE_NEXT_BLOCK, 1), next },
               2 * sizeof(uint64_t));
        ring->head = next;
        break;
    case STEP_DRAIN:
        rig_sync(session);
        break;
    case STEP_PAUSE:
        rig_sync(session);
        if (session_state(session) < SESSION_STOPPING)
            session_set_paused(session, step.offset % 2);
        break;
    case STEP_TRIM:
        if (!client->has_ended)
            trim_client(client);
        break;
    default:
        memcpy(arena_at(control, (step.kind % N_STEP_KINDS - STEP_WRITE_CONTROL) * ARENA_UNIT +
                                     step.offset * sizeof(uint64_t)),
               words, size);
    }
}

static ControlPage *lay_out(int fd) {
    ControlPage *control = arena_map(fd, SIZE);
    for (int kind = 0; kind <= PB__SITE__KIND__CALL; kind++)
        arena_add_site(control, (kind + 1) * SITE_STEP, kind, kind % 2 ? "b" : "a");
    arena_add_site(control, 15 * SITE_STEP, PB__SITE__KIND__SPAN, "c");
    arena_add_ring(control, FIRST_RING_UNIT);
    return control;
}

/* An eventfd stands in for the pidfd of a process that lives on. */
static Client *admit(int arena, bool uses_counter) {
    Hello hello = { .pid = 1, .uses_counter = uses_counter };
    clients_accept(rig_manager()->clients, (Peer){ PID, getuid() }, &hello, dup(arena),
                   eventfd(0, EFD_CLOEXEC), 0);
    rig_catch_up();
    return client_ref(clients_find(rig_manager()->clients, PID));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Choice choice;
    take_bytes(&data, &size, &choice, sizeof(choice));
    g_auto(Descriptor) capture = memfd_create("capture", MFD_CLOEXEC),
                       other = memfd_create("other", MFD_CLOEXEC);
    g_auto(Descriptor) arena = sealed_memfd(SIZE, ARENA_SEALS);
    Session *session = rig_start_session((char *[]){ "all", NULL }, capture);
    Session *second = second_options[choice.second_session][0]
                          ? rig_start_session(second_options[choice.second_session], other)
                          : NULL;

    ControlPage *control = lay_out(arena);
    Client *client = admit(arena, choice.uses_counter);
    while (size > 0) {
        Step step;
        uint64_t words[UINT8_MAX];
        take_bytes(&data, &size, &step, sizeof(step));
        take_bytes(&data, &size, words, step.n_words * sizeof(uint64_t));
        take_step(client, session, control, step, words);
    }
    clients_end(client, PB__PROCESS__ENDING__ABRUPT, -1);
    client_unref(client);
    munmap(control, SIZE);

    rig_check_session(session, capture);
    if (second)
        rig_check_session(second, other);
    rig_reset();
    return 0;
}
