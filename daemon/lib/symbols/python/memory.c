#include "daemon/lib/symbols/python/memory.h"

#include <sys/uio.h>

#define MAX_CHARACTERS 1024
#define MAX_BYTES (1 << 20)
#define MAX_ITEMS 65536

#define BYTES_DATA 32
#define DICT_KEYS 32
#define DICT_VALUES 40
#define TYPE_BASIC_SIZE 32
#define TEXT_IS_COMPACT (1 << 5)
#define TEXT_IS_ASCII (1 << 6)

bool python_read(const PythonMemory *memory, uint64_t address, void *ret, size_t size) {
    struct iovec local = { ret, size }, remote = { (void *)(uintptr_t)address, size };
    return process_vm_readv(memory->pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

uint64_t python_read_field(const PythonMemory *memory, uint64_t object, uint64_t offset) {
    uint64_t value;
    return object && python_read(memory, object + offset, &value, sizeof(value)) ? value : 0;
}

char *python_read_text(const PythonMemory *memory, uint64_t object) {
    struct {
        uint64_t references, type, length, hash, state;
    } head;
    if (!object || !python_read(memory, object, &head, sizeof(head)) || !(head.state & TEXT_IS_COMPACT))
        return NULL;
    /* The characters follow the head. Text that is not ASCII has more fields first, and 3.11 has more of
     * both. */
    size_t n_extra = (head.state & TEXT_IS_ASCII ? 0 : 2) + (memory->layout.minor == 11);
    n_extra += memory->layout.minor == 11 && !(head.state & TEXT_IS_ASCII);
    size_t width = head.state >> 2 & 7, length = MIN(head.length, MAX_CHARACTERS);
    uint8_t characters[MAX_CHARACTERS * 4];
    if ((width != 1 && width != 2 && width != 4) ||
        !python_read(memory, object + sizeof(head) + 8 * n_extra, characters, length * width))
        return NULL;

    GString *text = g_string_sized_new(length);
    for (size_t i = 0; i < length; i++) {
        gunichar character = 0;
        memcpy(&character, characters + i * width, width);
        g_string_append_unichar(text, character && g_unichar_validate(character) ? character : 0xfffd);
    }
    return g_string_free(text, false);
}

GBytes *python_read_bytes(const PythonMemory *memory, uint64_t object) {
    size_t size = python_read_field(memory, object, PYTHON_OBJECT_SIZE);
    g_autofree uint8_t *bytes = size <= MAX_BYTES ? g_malloc(size) : NULL;
    if (!bytes || !python_read(memory, object + BYTES_DATA, bytes, size))
        return g_bytes_new(NULL, 0);
    return g_bytes_new_take(g_steal_pointer(&bytes), size);
}

/* Instances of a class share one table of keys, and each has its own array of values. Otherwise `values` is
 * 0. */
static GArray *read_items(const PythonMemory *memory, uint64_t keys, uint64_t values) {
    GArray *items = g_array_new(false, false, sizeof(PythonItem));
    struct {
        uint64_t references;
        uint8_t log2_size, log2_index_size, has_only_text;
        uint64_t n_usable, n_entries;
    } head;
    if (!keys || !python_read(memory, keys, &head, sizeof(head)) || head.n_entries > MAX_ITEMS ||
        head.log2_index_size > 32)
        return items;
    size_t n_words = head.has_only_text ? 2 : 3;
    g_autofree uint64_t *words = g_new(uint64_t, head.n_entries * n_words);
    if (!python_read(memory, keys + sizeof(head) + (UINT64_C(1) << head.log2_index_size), words,
                     head.n_entries * n_words * 8))
        return items;
    for (size_t i = 0; i < head.n_entries; i++) {
        const uint64_t *entry = words + i * n_words;
        PythonItem item = { n_words == 3 ? entry[0] : 0, entry[n_words - 2], entry[n_words - 1] };
        if (values)
            item.value = python_read_field(memory, values, 8 * i);
        if (item.key && item.value)
            g_array_append_val(items, item);
    }
    return items;
}

/* From 3.13 on, an array of values starts with a word of sizes. */
static uint64_t first_value(const PythonMemory *memory, uint64_t values) {
    return values && memory->layout.minor >= 13 ? values + 8 : values;
}

GArray *python_read_dict(const PythonMemory *memory, uint64_t dict) {
    return read_items(memory, python_read_field(memory, dict, DICT_KEYS),
                      first_value(memory, python_read_field(memory, dict, DICT_VALUES)));
}

/* Takes the items. */
static uint64_t find_key(const PythonMemory *memory, GArray *all, const char *wanted) {
    g_autoptr(GArray) items = all;
    for (guint i = 0; i < items->len; i++) {
        g_autofree char *key = python_read_text(memory, g_array_index(items, PythonItem, i).key);
        if (g_strcmp0(key, wanted) == 0)
            return g_array_index(items, PythonItem, i).value;
    }
    return 0;
}

uint64_t python_find_item(const PythonMemory *memory, uint64_t dict, const char *key) {
    return find_key(memory, python_read_dict(memory, dict), key);
}

/* An instance has a real dict only once somebody has asked for it. Until then it has only the array of
 * values. */
uint64_t python_find_attribute(const PythonMemory *memory, uint64_t object, const char *name) {
    unsigned minor = memory->layout.minor;
    uint64_t dict = python_read_field(memory, object, -24);
    if (dict && !(dict & 1))
        return python_find_item(memory, dict, name);

    uint64_t type = python_read_field(memory, object, PYTHON_OBJECT_TYPE), values;
    if (minor == 11)
        values = python_read_field(memory, object, -32);
    else if (minor == 12)
        values = dict + 1; /* The pointer's lowest bit tells values from a dict. */
    else
        values = first_value(memory, object + python_read_field(memory, type, TYPE_BASIC_SIZE));
    uint64_t shared_keys = python_read_field(memory, type, minor == 11 ? 872 : 880);
    return find_key(memory, read_items(memory, shared_keys, values), name);
}
