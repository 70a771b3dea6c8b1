/* Any bytes, as each of the things that a target chooses and that we parse ourselves. The first byte says
 * which. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/probes/static_probes.h"
#include "daemon/lib/stacks/sample_record.h"
#include "daemon/lib/symbols/kernel_symbols.h"
#include "daemon/lib/symbols/namer.h"
#include "daemon/lib/symbols/python/layout.h"
#include "daemon/lib/symbols/python/merge.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libelf 0.188 leaks the bytes of a damaged section that it fails to read. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libelf.so\n";
}

#define BASE 0x10000000

static void as_go_table(const uint8_t *data, size_t size) {
    g_autoptr(GoTable) table = go_table_new(data, size, 0);
    GoPlace place;
    for (uint64_t address = 0; table && address < 256; address += 7)
        if (go_table_find(table, address, &place))
            g_assert(strlen(place.function) + strlen(place.file ?: "") <= 2 * size);
}

static void as_lists_of_names(const uint8_t *data, size_t size) {
    JitMap *map = jit_map_new(INT32_MAX);
    KernelSymbols *kernel = kernel_symbols_new(g_strndup((const char *)data, size));
    g_assert(jit_map_parse(map, (const char *)data, size) <= size);
    for (uint64_t address = 0; address < 256; address += 7)
        g_assert(strlen(jit_map_find(map, address) ?: kernel_symbols_find(kernel, address) ?: "") <= size);
    kernel_symbols_free(kernel);
    jit_map_free(map);
}

static uint64_t find_any_symbol(G_GNUC_UNUSED const void *context, const char *name) {
    return strlen(name);
}

static void as_static_probes(const uint8_t *data, size_t size) {
    g_autoptr(GPtrArray) probes = static_probes_parse(&(Binary){ 0 }, data, size);
    Operand operand;
    for (guint i = 0; i < probes->len; i++)
        for (char **text = ((StaticProbe *)probes->pdata[i])->arguments; *text; text++)
            if (operand_parse(&operand, *text, 0, find_any_symbol, NULL) && operand.base != NO_REGISTER)
                g_assert(register_offset(operand.base) < 8 * 32);
}

static void name_all(Leftovers *leftovers, const RawStack *stack) {
    g_autoptr(Namer) namer = namer_new(leftovers);
    g_autoptr(GArray) named = g_array_new(false, false, sizeof(NamedFrame));
    for (unsigned i = 0; i < stack->depth; i++)
        namer_name(namer, &stack->frames[i], named);
}

/* The bytes are both the mapped file and the stack,
 * and a thread stands at each of many places in the file. */
static void as_mapped_file(const uint8_t *data, size_t size) {
    g_auto(Descriptor) fd = memfd_create("code", MFD_CLOEXEC);
    struct stat status;
    if (write_fully(fd, data, size) < size || fstat(fd, &status) < 0)
        abort();
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_auto(Leftovers) leftovers;
    leftovers_init(&leftovers);
    ObjectFiles *files = object_files_new(&leftovers);
    AddressSpace *space = address_space_new(getpid(), NULL, files, &leftovers);
    address_space_map(space, &(MappedCode){ BASE, BASE + size, 0, status.st_ino, .path = path });
    static RawStack stack;
    for (size_t offset = 0; offset < MIN(size, 1024); offset += 29) {
        ThreadCopy thread = { { BASE + offset }, { BASE, data, size } };
        registers_set(&thread.registers, REGISTER_SP, BASE);
        stack.depth = 0;
        unwind(space, &thread, &stack);
        name_all(&leftovers, &stack);
    }
    address_space_free(space);
    object_files_free(files);
}

static void as_sample(const uint8_t *data, size_t size) {
    g_autofree uint64_t *words = g_memdup2(data, size / 8 * 8);
    static RawStack stack;
    ThreadCopy copy;
    if (words && sample_record_read(&(PerfRecord){ .words = words, .n_words = size / 8 }, &copy, &stack))
        g_free(g_memdup2(copy.stack.bytes, copy.stack.size));
}

/* The bytes lie in our own memory as an interpreter's would.
 * A small word becomes a pointer to another word. */
static void as_python(const uint8_t *data, size_t size) {
    static uint64_t heap[512];
    memset(heap, 0, sizeof(heap));
    for (size_t i = 0; i < MIN(size / 2, G_N_ELEMENTS(heap)); i++)
        heap[i] = data[2 * i + 1] & 1 ? (uintptr_t)&heap[data[2 * i]] : data[2 * i];
    g_auto(Leftovers) leftovers;
    leftovers_init(&leftovers);
    Python *python = g_new(Python, 1);
    *python = (Python){ { getpid(), .runtime = (uintptr_t)heap, .code_type = heap[1] },
                        (ObjectFile *)heap,
                        &leftovers,
                        g_hash_table_new(NULL, NULL),
                        g_hash_table_new(NULL, NULL),
                        g_hash_table_new_full(NULL, NULL, NULL, g_free) };
    python_find_layout(&python->memory, size % 2 ? 0x030b00f0 : 0x030c00f0);

    static PythonFrames frames;
    static RawStack stack;
    python_copy_frames(python, &(PythonRecipe){ (uintptr_t)heap, -1, python->memory.layout.previous },
                       &frames);
    stack.depth = 0;
    stack.is_cut = true;
    raw_stack_push(&stack, (RawFrame){ RAW_NATIVE, .owner = heap });
    if (python_merge(python, &frames, &(StackCopy){ 0 }, &stack))
        name_all(&leftovers, &stack);
    python_find_attribute(&python->memory, heap[2], "_name");
    python_free(python);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static void (*const parsers[])(const uint8_t *, size_t) = {
        as_go_table, as_lists_of_names, as_static_probes, as_mapped_file, as_sample, as_python,
    };
    if (size > 1)
        parsers[data[0] % G_N_ELEMENTS(parsers)](data + 1, size - 1);
    return 0;
}
