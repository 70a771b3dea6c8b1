/*
 * Measures how well zstd compresses the files of a folder. One thread reads them in blocks, and a pool of
 * workers compresses each block and checks that it decompresses again. Nothing is written.
 *
 *     tracedctl record -- traced-example-compress /usr/include && tracedctl report
 */
#include <err.h>
#include <ftw.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#define TRACED_CATEGORY "compress"
#include <traced.h>

#define BLOCK_SIZE (256 << 10)
#define QUEUE_SIZE 16
#define N_WORKERS 3
#define LEVEL 9
#define OPEN_FOLDERS 32

typedef struct Block {
    uint64_t flow; /* joins the span that queued the block to the one that compresses it */
    size_t size;
    char data[BLOCK_SIZE];
} Block;

typedef struct Worker {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    char packed[ZSTD_COMPRESSBOUND(BLOCK_SIZE)];
    char unpacked[BLOCK_SIZE];
} Worker;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_room, has_block;
    Block *blocks[QUEUE_SIZE];
    size_t first, depth;
} queue = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER };

static atomic_size_t n_files, bytes_in, bytes_out;

static void *allocated(void *memory) {
    if (!memory)
        errx(EXIT_FAILURE, "out of memory");
    return memory;
}

/* NULL tells one worker to stop. */
static void queue_push(Block *block) {
    pthread_mutex_lock(&queue.lock);
    while (queue.depth == QUEUE_SIZE) {
        TRACED_SCOPE("wait for room");
        pthread_cond_wait(&queue.has_room, &queue.lock);
    }
    queue.blocks[(queue.first + queue.depth++) % QUEUE_SIZE] = block;
    TRACED_COUNTER_SET("queue depth", queue.depth);
    pthread_cond_signal(&queue.has_block);
    pthread_mutex_unlock(&queue.lock);
}

static Block *queue_pop(void) {
    pthread_mutex_lock(&queue.lock);
    while (queue.depth == 0) {
        TRACED_SCOPE("wait for work");
        pthread_cond_wait(&queue.has_block, &queue.lock);
    }
    Block *block = queue.blocks[queue.first++ % QUEUE_SIZE];
    queue.depth--;
    TRACED_COUNTER_SET("queue depth", queue.depth);
    pthread_cond_signal(&queue.has_room);
    pthread_mutex_unlock(&queue.lock);
    return block;
}

/* NULL at the end of the file. */
static Block *read_block(FILE *file) {
    TRACED_SCOPE("read");
    Block *block = allocated(malloc(sizeof(Block)));
    block->size = fread(block->data, 1, BLOCK_SIZE, file);
    TRACED_ARG("bytes", block->size);
    if (block->size == 0) {
        free(block);
        return NULL;
    }
    block->flow = traced_new_id();
    TRACED_FLOW_OUT(block->flow);
    return block;
}

static int read_file(const char *path, const struct stat *status, int type,
                     __attribute__((unused)) struct FTW *position) {
    if (type != FTW_F || !S_ISREG(status->st_mode))
        return 0;

    TRACED_SCOPE("file");
    TRACED_ARG("path", path);
    FILE *file = fopen(path, "rbe");
    if (!file) {
        TRACED_MARK("unreadable");
        warn("skipping %s", path);
        return 0;
    }
    for (Block *block; !feof(file) && !ferror(file) && (block = read_block(file));)
        queue_push(block);
    if (ferror(file))
        warnx("could not read all of %s", path);
    fclose(file);
    n_files++;
    return 0;
}

static void *read_folder(void *folder) {
    pthread_setname_np(pthread_self(), "reader");
    TRACED_SCOPE("read folder");
    if (nftw(folder, read_file, OPEN_FOLDERS, FTW_PHYS) < 0)
        err(EXIT_FAILURE, "cannot read %s", (char *)folder);
    for (int i = 0; i < N_WORKERS; i++)
        queue_push(NULL);
    return NULL;
}

static size_t pack(Worker *worker, const Block *block) {
    TRACED_SCOPE("compress");
    TRACED_ARG("level", LEVEL);
    size_t size = ZSTD_compressCCtx(worker->compressor, worker->packed, sizeof(worker->packed), block->data,
                                    block->size, LEVEL);
    if (ZSTD_isError(size))
        errx(EXIT_FAILURE, "cannot compress: %s", ZSTD_getErrorName(size));
    return size;
}

static void verify(Worker *worker, const Block *block, size_t packed_size) {
    TRACED_SCOPE("verify");
    size_t size =
        ZSTD_decompressDCtx(worker->decompressor, worker->unpacked, BLOCK_SIZE, worker->packed, packed_size);
    if (size != block->size || memcmp(worker->unpacked, block->data, size) != 0)
        errx(EXIT_FAILURE, "a block did not survive the round trip");
}

static void process_block(Worker *worker, const Block *block) {
    TRACED_SCOPE("block");
    TRACED_FLOW_IN(block->flow);
    TRACED_ARG("bytes", block->size);

    size_t packed_size = pack(worker, block);
    verify(worker, block, packed_size);

    TRACED_ARG("ratio", (double)block->size / (double)packed_size);
    TRACED_COUNTER_ADD("bytes compressed", block->size);
    bytes_in += block->size;
    bytes_out += packed_size;
}

static void *work(__attribute__((unused)) void *unused) {
    pthread_setname_np(pthread_self(), "worker");
    Worker *worker = allocated(malloc(sizeof(Worker)));
    worker->compressor = allocated(ZSTD_createCCtx());
    worker->decompressor = allocated(ZSTD_createDCtx());

    for (Block *block; (block = queue_pop()); free(block))
        process_block(worker, block);

    ZSTD_freeCCtx(worker->compressor);
    ZSTD_freeDCtx(worker->decompressor);
    free(worker);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 2 || argv[1][0] == '-')
        errx(2, "usage: %s FOLDER", argv[0]);

    /* The walk follows no link, so one that names the folder itself is resolved first. */
    char *folder = realpath(argv[1], NULL);
    if (!folder)
        err(EXIT_FAILURE, "cannot read %s", argv[1]);

    pthread_t threads[1 + N_WORKERS];
    for (int i = 0; i <= N_WORKERS; i++)
        if (pthread_create(&threads[i], NULL, i == 0 ? read_folder : work, folder) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    for (int i = 0; i <= N_WORKERS; i++)
        pthread_join(threads[i], NULL);

    printf("%zu files, %zu bytes, %zu compressed\n", n_files, bytes_in, bytes_out);
    free(folder);
    return EXIT_SUCCESS;
}
