/* This folder reads Python's frames from the memory of another process. This file reads a code object. */
#include "daemon/lib/symbols/python/code.h"

#define CODE_HEAD_SIZE 160
#define FROZEN_PREFIX "<frozen "

/* These are the forms of an entry in the line table, as in CPython's InternalDocs/code_objects.md. */
enum {
    FORM_SAME_LINE =
        10, /* This form and the next two move on by 0, 1 and 2 lines. Lower forms do not move. */
    FORM_NO_COLUMNS = 13,
    FORM_LONG,
    FORM_NO_LINE,
};

static uint64_t field_of(const uint8_t head[static CODE_HEAD_SIZE], uint64_t offset, size_t size) {
    uint64_t value = 0;
    if (offset <= CODE_HEAD_SIZE - size)
        memcpy(&value, head + offset, size);
    return value;
}

bool python_code_read_key(const PythonMemory *memory, uint64_t address, PythonCodeKey *ret) {
    const PythonLayout *layout = &memory->layout;
    uint8_t head[CODE_HEAD_SIZE];
    if (!python_read(memory, address, head, sizeof(head)) ||
        field_of(head, PYTHON_OBJECT_TYPE, 8) != memory->code_type)
        return false;
    *ret = (PythonCodeKey){ field_of(head, layout->name, 8), field_of(head, layout->file, 8),
                            field_of(head, layout->line_table, 8), field_of(head, layout->first_line, 4),
                            field_of(head, PYTHON_OBJECT_SIZE, 8) };
    return true;
}

/* Both /srv/shop/cart.py and /srv/cart/__init__.py give "cart". */
static char *module_of(const char *file) {
    if (g_str_has_prefix(file, FROZEN_PREFIX))
        return g_strndup(file + strlen(FROZEN_PREFIX), strcspn(file + strlen(FROZEN_PREFIX), ">"));
    g_autofree char *folder = g_str_has_suffix(file, "/__init__.py") ? g_path_get_dirname(file) : NULL;
    char *name = g_path_get_basename(folder ?: file);
    if (g_str_has_suffix(name, ".py"))
        name[strlen(name) - strlen(".py")] = '\0';
    return name;
}

PythonCode *python_code_new(const PythonMemory *memory, const PythonCodeKey *key) {
    g_autofree char *name = python_read_text(memory, key->name), *file = python_read_text(memory, key->file);
    if (!name || !file)
        return NULL;
    g_autofree char *module = module_of(file);
    PythonCode *code = g_new(PythonCode, 1);
    *code = (PythonCode){ g_strconcat(module, ".", name, NULL), g_strdup(file),
                          python_read_bytes(memory, key->line_table), *key,
                          .is_shim = g_str_equal(name, "__init__") && g_str_equal(file, "__init__") };
    return code;
}

void python_code_free(PythonCode *code) {
    g_free(code->name);
    g_free(code->file);
    g_bytes_unref(code->line_table);
    g_free(code);
}

/* A number has six bits in each byte, and its sign in its lowest bit. */
static int64_t read_line_change(const uint8_t *at, const uint8_t *end) {
    int64_t number = 0;
    for (unsigned shift = 0; at < end && shift < 32; shift += 6) {
        number |= (int64_t)(*at & 63) << shift;
        if (!(*at++ & 64))
            break;
    }
    return number & 1 ? -(number >> 1) : number >> 1;
}

/* Only the first byte of an entry has its top bit set. That byte holds the form and the number of
 * instructions. */
static unsigned find_line(const PythonCode *code, int64_t index) {
    size_t size;
    const uint8_t *table = g_bytes_get_data(code->line_table, &size);
    int64_t line = (int64_t)code->key.first_line;
    for (size_t i = 0; i < size && index >= 0; i++) {
        if (!(table[i] & 0x80))
            continue;
        unsigned form = table[i] >> 3 & 15;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += read_line_change(table + i + 1, table + size);
        else if (form >= FORM_SAME_LINE && form != FORM_NO_LINE)
            line += form - FORM_SAME_LINE;
        index -= (table[i] & 7) + 1;
    }
    return CLAMP(line, 0, INT32_MAX);
}

unsigned python_code_line(PythonCode *code, int64_t index) {
    if (!code->last_line || index != code->last_index)
        code->last_line = find_line(code, code->last_index = index);
    return code->last_line;
}
