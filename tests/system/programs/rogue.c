/*
 * A client that breaks the protocol in the way that its argument names. It prints a line once it has, and
 * lives on until its standard input closes.
 */
#include <poll.h>
#include <stdio.h>

#include "handmade_arena.h"
#include "ipc/message.h"

#define N_UNITS 1024
#define SIZE (N_UNITS * ARENA_UNIT)
#define BLOCK_WORDS (RING_BLOCK_SIZE / sizeof(uint64_t))
#define N_ELEMENTS(array) (sizeof(array) / sizeof(*(array)))

static int arena_fd;
static ControlPage *control;
static RingHeader *ring;
static uint64_t *at; /* where the next record goes */

static uint64_t random_word(void) {
    return (uint64_t)mrand48() << 32 | (uint32_t)mrand48();
}

static void scribble(void *start, size_t size) {
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        ((uint64_t *)start)[i] = random_word();
}

static uint64_t position(void) {
    return (char *)at - (char *)control;
}

static void link_to(uint64_t block) {
    at[0] = note_word(NOTE_NEXT_BLOCK, 1);
    at[1] = block;
    at = arena_at(control, block);
}

static void make_room(size_t n_words) {
    if (position() % RING_BLOCK_SIZE / sizeof(uint64_t) + n_words + 3 > BLOCK_WORDS)
        link_to((position() / RING_BLOCK_SIZE + 1) * RING_BLOCK_SIZE);
}

static void put_span(uint32_t site) {
    make_room(2);
    *at++ = record_word(RECORD_BEGIN, site, 1);
    *at++ = record_word(RECORD_END, 0, 2);
}

static void say_hello(void) {
    Hello hello = { HELLO_MAGIC, HELLO_VERSION, .pid = getpid(), .name = "rogue" };
    int socket = message_connect(message_socket_path(), 0);
    if (message_send(socket, &hello, sizeof(hello), &arena_fd, 1, 0) < 0)
        abort();
    close(socket);
}

static void nonsense_records(void) {
    *at++ = record_word(RECORD_ARG, SITE_STEP, UINT32_MAX);
    scribble(at, 4096);
    at += 512;
}

static void nonsense_control_page(void) {
    scribble(control, sizeof(*control));
}

static void head_outside(void) {
    ring->tail = (uint64_t)1 << 62;
}

static void missing_site(void) {
    put_span(0xfffff);
}

static void looping_blocks(void) {
    link_to(FIRST_BLOCK);
    at = arena_at(control, FIRST_BLOCK + 2 * RING_BLOCK_SIZE);
}

static void looping_rings(void) {
    ring->previous_ring = FIRST_RING_UNIT;
}

static void too_deep(void) {
    at = put_sync(at, &(RingSync){ .serial = 1, .depth = RING_MAX_DEPTH });
    for (int i = 0; i <= RING_MAX_FRAMES; i++)
        *at++ = record_word(RECORD_BEGIN, SITE_STEP, 3);
}

/* Each of these records is 4 KiB, and opens a million spans. */
static void costly_stacks(void) {
    while (position() < SIZE - 2 * RING_BLOCK_SIZE) {
        make_room(words_for(sizeof(RingSync) + sizeof(ring->frames)) + 1);
        at = put_sync(at, &(RingSync){ .serial = 1, .depth = RING_MAX_DEPTH });
    }
}

static void many_rings(void) {
    for (uint32_t unit = FIRST_RING_UNIT + 1; unit < 100; unit++)
        arena_add_ring(control, unit);
}

static void many_pages(void) {
    memset(arena_at(control, SIZE / 2), 1, SIZE / 2);
}

static void many_threads(void) {
    for (uint32_t serial = 2; serial < 20000; serial++) {
        make_room(words_for(sizeof(RingSync)) + 1);
        at = put_sync(at, &(RingSync){ .serial = serial, .tid = serial });
        put_span(SITE_STEP);
    }
}

/* Each span lies in the one before, so each is a call path of its own. */
static void many_paths(void) {
    for (int i = 0; i < 1000000; i++) {
        make_room(1);
        *at++ = record_word(RECORD_BEGIN, SITE_STEP, 3);
    }
}

static void unknown_note(void) {
    *at++ = note_word(0xabc, 2);
    scribble(at, 2 * sizeof(*at));
    at += 2;
    put_span(SITE_STEP);
}

/* Keeps changing what the daemon reads, and comes back with a mended arena whenever it is dropped. */
static void rewrite_while_read(void) {
    static char sound[FIRST_BLOCK + RING_BLOCK_SIZE];
    memcpy(sound, control, sizeof(sound));
    const uint64_t targets[] = { 0, NAMES_UNIT * ARENA_UNIT, FIRST_RING_UNIT * ARENA_UNIT, FIRST_BLOCK };
    while (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 1) == 0) {
        memcpy(control, sound, sizeof(sound));
        say_hello();
        for (int i = 0; i < 20000; i++) {
            uint64_t where = targets[lrand48() % N_ELEMENTS(targets)] + lrand48() % 512;
            *(volatile char *)arena_at(control, where) = (char)(i % 256 ? sound[where] : lrand48());
        }
    }
}

static void fill_block(void) {
    for (size_t i = 0; i < BLOCK_WORDS / 4; i++)
        put_span(SITE_STEP);
}

static const struct {
    const char *name;
    void (*before_hello)(void), (*after_hello)(void);
} deeds[] = {
    { "nonsense-records", nonsense_records },
    { "nonsense-control-page", NULL, nonsense_control_page },
    { "head-outside", head_outside },
    { "missing-site", missing_site },
    { "looping-blocks", looping_blocks },
    { "looping-rings", looping_rings },
    { "too-deep", too_deep },
    { "costly-stacks", costly_stacks },
    { "many-rings", many_rings },
    { "many-pages", many_pages },
    { "many-threads", many_threads },
    { "many-paths", many_paths },
    { "unknown-note", unknown_note },
    { "rewrite-while-read", fill_block, rewrite_while_read },
};

int main(int argc, char **argv) {
    size_t deed = 0;
    while (argc != 2 || strcmp(deeds[deed].name, argv[1]) != 0)
        if (++deed == N_ELEMENTS(deeds))
            return 2;

    arena_fd = sealed_memfd(SIZE, ARENA_SEALS);
    control = arena_map(arena_fd, SIZE);
    arena_add_site(control, SITE_STEP, 0, "rogue");
    ring = arena_add_ring(control, FIRST_RING_UNIT);
    at = put_sync(arena_at(control, FIRST_BLOCK), &(RingSync){ .serial = 1, .tid = getpid() });
    put_span(SITE_STEP);
    if (deeds[deed].before_hello)
        deeds[deed].before_hello();
    ring->head = position();

    say_hello();
    puts("sent");
    fflush(stdout);
    if (deeds[deed].after_hello)
        deeds[deed].after_hello();
    return getchar() != EOF;
}
