#include "daemon/lib/symbols/python/interpreter.h"

#include <errno.h>

#include "daemon/lib/symbols/python/layout.h"

#define MAX_INTERPRETERS 64
#define MAX_THREADS 16384
#define MAX_CODES 50000
#define MODULE_DICT 16
#define BLOCK_SIZE 4096

/* Reading costs a system call, so what has been read is trusted for this long. */
#define CODE_LIFE_US 20000
#define THREADS_LIFE_US 1000
#define NAMES_LIFE_US 500000

Python *python_new(pid_t pid, const ObjectFile *file, uint64_t bias, Leftovers *leftovers) {
    PythonMemory memory = { procfs_living_thread(pid),
                            .runtime = bias + elf_symbol_address(file->elf, "_PyRuntime"),
                            .code_type = bias + elf_symbol_address(file->elf, "PyCode_Type") };
    uint64_t version_address = elf_symbol_address(file->elf, "Py_Version"); /* This came with 3.11. */
    uint32_t version = 0;
    if (version_address && !python_read(&memory, bias + version_address, &version, sizeof(version))) {
        if (errno == EPERM)
            leftovers_warn(
                leftovers,
                "Python's frames cannot be read from %s; that takes root or CAP_SYS_PTRACE, or the "
                "sysctl kernel.yama.ptrace_scope at 0 for your own process",
                file->path);
        return NULL;
    }
    if (!python_find_layout(&memory, version)) {
        leftovers_warn(leftovers,
                       "%s is not a release of CPython 3.11 to 3.14 with the GIL, so its stacks show the "
                       "interpreter's own functions; 'record --python' traces other versions",
                       file->path);
        return NULL;
    }
    Python *python = g_new(Python, 1);
    *python = (Python){ memory,
                        file,
                        leftovers,
                        g_hash_table_new(NULL, NULL),
                        g_hash_table_new(NULL, NULL),
                        g_hash_table_new_full(NULL, NULL, NULL, g_free) };
    return python;
}

static gboolean retire_code(G_GNUC_UNUSED void *address, void *code, void *python) {
    leftovers_retire(((Python *)python)->leftovers, code, (GDestroyNotify)python_code_free);
    return true;
}

void python_free(Python *python) {
    if (!python)
        return;
    g_hash_table_foreach_remove(python->codes, retire_code, python);
    g_hash_table_unref(python->codes);
    g_hash_table_unref(python->threads);
    g_hash_table_unref(python->names);
    g_free(python);
}

/* Returns true, and starts a new period, if the one that began at `since_us` is over. */
static bool is_due(int64_t *since_us, int64_t period_us) {
    int64_t now_us = g_get_monotonic_time();
    if (*since_us && now_us - *since_us < period_us)
        return false;
    *since_us = now_us;
    return true;
}

PythonCode *python_find_code(Python *python, uint64_t address) {
    PythonCode *code = g_hash_table_lookup(python->codes, GSIZE_TO_POINTER(address));
    PythonCodeKey key;
    /* Where the object has gone since the sample was taken, what we knew of it is the best that there is. */
    if ((code && !is_due(&code->checked_us, CODE_LIFE_US)) ||
        !python_code_read_key(&python->memory, address, &key) ||
        (code && memcmp(&key, &code->key, sizeof(key)) == 0))
        return code;
    if (g_hash_table_remove(python->codes, GSIZE_TO_POINTER(address)))
        retire_code(NULL, code, python);
    if (g_hash_table_size(python->codes) == MAX_CODES)
        g_hash_table_foreach_remove(python->codes, retire_code, python);
    if ((code = python_code_new(&python->memory, &key)))
        g_hash_table_insert(python->codes, GSIZE_TO_POINTER(address), code);
    return code;
}

/*
 * The newest interpreter and the newest state come first. A thread may have a state in each interpreter.
 * In 3.11 a state also carries its creator's id until its own thread starts, so the oldest state with an id
 * is the true one.
 */
static void list_threads(Python *python) {
    const PythonMemory *memory = &python->memory;
    const PythonLayout *layout = &memory->layout;
    g_hash_table_remove_all(python->threads);
    uint64_t interpreter = python_read_field(memory, memory->runtime, layout->first_interpreter);
    for (unsigned i = 0, n = 0; interpreter && i < MAX_INTERPRETERS; i++) {
        for (uint64_t state = python_read_field(memory, interpreter, layout->first_thread);
             state && n < MAX_THREADS; n++) {
            g_hash_table_insert(python->threads,
                                GSIZE_TO_POINTER(python_read_field(memory, state, layout->native_id)),
                                GSIZE_TO_POINTER(state));
            state = python_read_field(memory, state, layout->next_thread);
        }
        interpreter = python_read_field(memory, interpreter, layout->next_interpreter);
    }
}

static uint64_t known_state(const Python *python, pid_t inner_tid) {
    return GPOINTER_TO_SIZE(g_hash_table_lookup(python->threads, GINT_TO_POINTER(inner_tid)));
}

static PythonRecipe recipe_for(const Python *python, uint64_t state) {
    const PythonLayout *layout = &python->memory.layout;
    /* Before 3.13 the state points to a _PyCFrame on the C stack, which points to the frame. */
    int64_t inner_offset = layout->minor == 11 ? 8 : 0;
    return (PythonRecipe){ state + layout->top_frame, layout->minor < 13 ? inner_offset : -1,
                           layout->previous };
}

static uint64_t read_top_frame(const Python *python, const PythonRecipe *recipe, uint64_t *ret_root) {
    *ret_root = python_read_field(&python->memory, recipe->root_address, 0);
    return recipe->inner_offset < 0 ? *ret_root
                                    : python_read_field(&python->memory, *ret_root, recipe->inner_offset);
}

/* A C thread that calls into Python gets a new state each time. A state that was freed has no frame. */
bool python_find_thread(Python *python, pid_t inner_tid, PythonRecipe *ret) {
    uint64_t state = known_state(python, inner_tid), root;
    *ret = recipe_for(python, state);
    if (python_read_field(&python->memory, state, python->memory.layout.native_id) == (uint64_t)inner_tid &&
        read_top_frame(python, ret, &root))
        return true;
    if (!is_due(&python->listed_us, THREADS_LIFE_US + 10 * g_hash_table_size(python->threads)))
        return false;
    list_threads(python);
    *ret = recipe_for(python, known_state(python, inner_tid));
    return known_state(python, inner_tid);
}

/* Callers lie just below their callees, so one read of the block before a frame serves many, and at one
 * instant. */
void python_copy_frames(const Python *python, const PythonRecipe *recipe, PythonFrames *ret) {
    uint8_t block[BLOCK_SIZE + PYTHON_FRAME_SIZE];
    uint64_t first = 1, last = 0, address = read_top_frame(python, recipe, &ret->root);
    for (ret->n = 0;
         address && ret->n < PYTHON_MAX_FRAMES && recipe->previous_offset <= PYTHON_FRAME_SIZE - 8;
         ret->n++) {
        if (address < first || address > last) {
            first = address / BLOCK_SIZE * BLOCK_SIZE;
            last = address;
            if (!python_read(&python->memory, first, block, last - first + PYTHON_FRAME_SIZE))
                return;
        }
        PythonFrame *frame = &ret->frames[ret->n];
        frame->address = address;
        memcpy(frame->bytes, block + (address - first), PYTHON_FRAME_SIZE);
        memcpy(&address, frame->bytes + recipe->previous_offset, sizeof(address));
    }
}

static uint64_t find_active_threads(const PythonMemory *memory) {
    uint64_t interpreter = python_read_field(memory, memory->runtime, memory->layout.first_interpreter), next;
    for (unsigned i = 0; i < MAX_INTERPRETERS &&
                         (next = python_read_field(memory, interpreter, memory->layout.next_interpreter));
         i++)
        interpreter = next;
    uint64_t module =
        python_find_item(memory, python_read_field(memory, interpreter, memory->layout.modules), "threading");
    return python_find_item(memory, python_read_field(memory, module, MODULE_DICT), "_active");
}

/* The keys of threading._active are pthread_t values, and an int of that size is its own hash. */
static void read_names(Python *python) {
    python->active = python->active ?: find_active_threads(&python->memory);
    g_autoptr(GArray) items = python_read_dict(&python->memory, python->active);
    if (items->len > 0)
        g_hash_table_remove_all(python->names);
    for (guint i = 0; i < items->len; i++) {
        const PythonItem *item = &g_array_index(items, PythonItem, i);
        g_hash_table_insert(
            python->names, GSIZE_TO_POINTER(item->hash),
            python_read_text(&python->memory, python_find_attribute(&python->memory, item->value, "_name")));
    }
}

const char *python_thread_name(Python *python, pid_t inner_tid) {
    uint64_t id =
        python_read_field(&python->memory, known_state(python, inner_tid), python->memory.layout.thread_id);
    /* The list of threads is read when a new thread turns up, and that may have got the id of one that has
     * ended. */
    if (id && (is_due(&python->named_us, NAMES_LIFE_US) ||
               (python->active && python->named_us < python->listed_us))) {
        python->named_us = g_get_monotonic_time();
        read_names(python);
    }
    return g_hash_table_lookup(python->names, GSIZE_TO_POINTER(id));
}
