/*
 * This folder is the flight recorder (--keep), which holds recent chunks in memory and writes a snapshot when
 * a trigger fires. This file allocates that memory.
 */
#include "daemon/sink/flight/blocks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "daemon/lib/base/io.h"

#define MAGIC UINT64_C(0x3170656b63617274) /* changes with the layout of the blocks or of any item */
#define BLOCK_DATA_SIZE (BLOCK_SIZE - 8)

typedef struct ItemHead {
    uint64_t serial;
    uint32_t size, last_block;
    uint64_t unused;
} ItemHead;

typedef struct Block {
    uint32_t next;
    _Atomic uint32_t kind; /* ITEM_NONE but in an item's first block */
    union {
        uint8_t data[BLOCK_DATA_SIZE];
        ItemHead head;
    };
} Block;

/* The header takes the place of block 0. */
typedef struct Header {
    uint64_t magic;
    uint32_t n_blocks, n_touched;
} Header;

G_STATIC_ASSERT(sizeof(Block) == BLOCK_SIZE && sizeof(ItemHead) + ITEM_PEEK_SIZE == BLOCK_DATA_SIZE);

struct Blocks {
    int fd;
    union {
        Header *header;
        Block *all;
    };
    size_t mapped_size;
    uint32_t first_free, n_free;
    uint64_t next_serial;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Blocks, blocks_free)

void blocks_free(Blocks *blocks) {
    if (!blocks)
        return;
    if (blocks->mapped_size)
        munmap(blocks->all, blocks->mapped_size);
    if (blocks->fd >= 0)
        close(blocks->fd);
    g_free(blocks);
}

static Blocks *map(int fd, size_t size, GError **error) {
    g_autoptr(Blocks) blocks = g_memdup2(&(Blocks){ fd }, sizeof(Blocks));
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
        (blocks->all = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED) {
        fail_errno(error, errno, "cannot get the memory for --keep");
        return NULL;
    }
    blocks->mapped_size = size;
    return g_steal_pointer(&blocks);
}

static int create_memfd(void) {
    return memfd_create("traced-keep", MFD_CLOEXEC);
}

Blocks *blocks_new(uint64_t capacity, GError **error) {
    uint32_t n_blocks = MIN(capacity / BLOCK_SIZE, UINT32_MAX);
    Blocks *blocks = map(create_memfd(), (size_t)n_blocks * BLOCK_SIZE, error);
    if (blocks)
        *blocks->header = (Header){ MAGIC, n_blocks, 1 };
    return blocks;
}

static size_t blocks_for(size_t size) {
    return (sizeof(ItemHead) + size + BLOCK_DATA_SIZE - 1) / BLOCK_DATA_SIZE;
}

size_t blocks_cost(size_t size) {
    return blocks_for(size) * BLOCK_SIZE;
}

static bool claim_chain(Blocks *blocks, ItemId item, bool *in_use) {
    uint32_t at = item, last = 0;
    for (size_t n = blocks_for(blocks_size(blocks, item)); n > 0; n--, at = blocks->all[last].next) {
        if (at == 0 || at >= blocks->header->n_touched || in_use[at])
            return false;
        in_use[last = at] = true;
    }
    return last == blocks->all[item].head.last_block;
}

static int compare_serials(const void *left, const void *right, void *context) {
    const Block *all = context;
    uint64_t a = all[*(const ItemId *)left].head.serial, b = all[*(const ItemId *)right].head.serial;
    return (a > b) - (a < b);
}

static void find_items(Blocks *blocks, GArray *items) {
    g_autofree bool *in_use = g_new0(bool, blocks->header->n_touched);
    for (ItemId id = 1; id < blocks->header->n_touched; id++) {
        if (blocks->all[id].kind != ITEM_NONE && claim_chain(blocks, id, in_use)) {
            g_array_append_val(items, id);
            blocks->next_serial = MAX(blocks->next_serial, blocks->all[id].head.serial + 1);
        } else {
            blocks->all[id].kind = ITEM_NONE;
        }
    }
    g_array_sort_with_data(items, compare_serials, blocks->all);

    for (uint32_t id = blocks->header->n_touched; --id > 0;)
        if (!in_use[id]) {
            blocks->all[id].next = blocks->first_free;
            blocks->first_free = id;
            blocks->n_free++;
        }
}

Blocks *blocks_adopt(int fd, GArray *items, GError **error) {
    Header header;
    if (!read_fully_at(fd, &header, sizeof(header), 0) || header.magic != MAGIC || header.n_touched == 0 ||
        header.n_touched > header.n_blocks) {
        close(fd);
        fail(error, "its memory is damaged, or of another version");
        return NULL;
    }
    Blocks *blocks = map(fd, (size_t)header.n_blocks * BLOCK_SIZE, error);
    if (blocks)
        find_items(blocks, items);
    return blocks;
}

int blocks_fd(const Blocks *blocks) {
    return blocks->fd;
}

bool blocks_save(const Blocks *blocks, const char *path, GError **error) {
    return g_file_set_contents_full(
        path, (const char *)blocks->all, (gssize)blocks->header->n_touched * BLOCK_SIZE,
        G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600, error);
}

int blocks_load(const char *path) {
    g_auto(Descriptor) file = open(path, O_RDONLY | O_CLOEXEC);
    g_auto(Descriptor) fd = file < 0 ? -1 : create_memfd();
    ssize_t n_copied = 1;
    while (fd >= 0 && n_copied > 0)
        n_copied = sendfile(fd, file, NULL, 1 << 30);
    return n_copied == 0 ? g_steal_fd(&fd) : -1;
}

static uint32_t take_block(Blocks *blocks) {
    if (blocks->n_free == 0)
        return blocks->header->n_touched++;
    uint32_t id = blocks->first_free;
    blocks->first_free = blocks->all[id].next;
    blocks->n_free--;
    return id;
}

ItemId blocks_put(Blocks *blocks, ItemKind kind, const void *head, size_t head_size, const void *body,
                  size_t body_size) {
    size_t size = head_size + body_size;
    if (blocks_for(size) > (size_t)blocks->n_free + blocks->header->n_blocks - blocks->header->n_touched)
        return 0;

    ItemId item = take_block(blocks), last = item;
    Block *first = &blocks->all[item];
    size_t done = MIN(body_size, ITEM_PEEK_SIZE - head_size);
    uint8_t *after_head = mempcpy(blocks_peek(blocks, item), head, head_size);
    if (done > 0)
        memcpy(after_head, body, done);
    for (; done < body_size; done += BLOCK_DATA_SIZE) {
        last = blocks->all[last].next = take_block(blocks);
        if (body_size - done >= BLOCK_DATA_SIZE)
            memcpy(blocks->all[last].data, (const uint8_t *)body + done, BLOCK_DATA_SIZE);
        else
            memcpy(blocks->all[last].data, (const uint8_t *)body + done, body_size - done);
    }
    first->head = (ItemHead){ blocks->next_serial++, size, last };
    /*
     * This is a release, so that a daemon which follows a killed one never finds the kind without the
     * contents.
     */
    atomic_store_explicit(&first->kind, kind, memory_order_release);
    return item;
}

ItemId blocks_put_bytes(Blocks *blocks, ItemKind kind, const void *head, size_t head_size, GBytes *body) {
    return blocks_put(blocks, kind, head, head_size, g_bytes_get_data(body, NULL), g_bytes_get_size(body));
}

void blocks_release(Blocks *blocks, ItemId item) {
    Block *first = &blocks->all[item];
    /*
     * This store is sequentially consistent, so that the kind is cleared before any of the blocks is used
     * again.
     */
    first->kind = ITEM_NONE;
    blocks->all[first->head.last_block].next = blocks->first_free;
    blocks->first_free = item;
    blocks->n_free += blocks_for(first->head.size);
}

ItemKind blocks_kind(const Blocks *blocks, ItemId item) {
    return blocks->all[item].kind;
}

size_t blocks_size(const Blocks *blocks, ItemId item) {
    return blocks->all[item].head.size;
}

void *blocks_peek(const Blocks *blocks, ItemId item) {
    return blocks->all[item].data + sizeof(ItemHead);
}

void blocks_read(const Blocks *blocks, ItemId item, size_t skipped, void *to) {
    size_t size = blocks_size(blocks, item) - skipped, done = MIN(size, ITEM_PEEK_SIZE - skipped);
    memcpy(to, (const uint8_t *)blocks_peek(blocks, item) + skipped, done);
    for (uint32_t at = item; done < size; done += BLOCK_DATA_SIZE) {
        at = blocks->all[at].next;
        memcpy((uint8_t *)to + done, blocks->all[at].data, MIN(size - done, BLOCK_DATA_SIZE));
    }
}

GBytes *blocks_get_bytes(const Blocks *blocks, ItemId item, size_t skipped) {
    size_t size = blocks_size(blocks, item) - skipped;
    void *data = g_malloc(size + 1);
    blocks_read(blocks, item, skipped, data);
    return g_bytes_new_take(data, size);
}
