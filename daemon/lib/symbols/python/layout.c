/*
 * For 3.11 and 3.12 the offsets are those of the structs in Include/internal/pycore_*.h, which stay the same
 * within a minor version. Later versions publish their offsets in _Py_DebugOffsets, at the start of
 * _PyRuntime. That struct itself changes with each minor version, so their rows here say where in it each
 * offset stands.
 */
#include "daemon/lib/symbols/python/layout.h"

#define FIRST_WITH_DEBUG_OFFSETS 13
#define RELEASE_CANDIDATE 0xc

// clang-format off
static const PythonLayout layouts[] = {
    /*        interpreter    thread              frame               code */
    { 11, 40, 0,  16, 888,   8,   152, 160, 56,  48,  32,  56,  68,  112, 128, 136, 72,  184 },
    { 12, 40, 0,  72, 944,   8,   136, 144, 56,  8,   0,   56,  70,  112, 128, 136, 68,  192 },
    { 13, 40, 64, 72, 88,    168, 192, 200, 184, 232, 240, 248, 264, 280, 296, 304, 312, 344 },
    { 14, 40, 64, 72, 96,    192, 216, 224, 208, 256, 264, 272, 288, 320, 336, 344, 352, 384 },
};
// clang-format on

static bool read_debug_offsets(PythonMemory *memory) {
    uint64_t table[64];
    if (!python_read(memory, memory->runtime, table, sizeof(table)) || memcmp(table, "xdebugpy", 8) != 0)
        return false;
    for (size_t at = offsetof(PythonLayout, first_interpreter); at < sizeof(PythonLayout); at += 8) {
        uint64_t *offset = &G_STRUCT_MEMBER(uint64_t, &memory->layout, at);
        *offset = table[*offset / 8];
    }
    bool is_free_threaded = table[2];
    return !is_free_threaded;
}

bool python_find_layout(PythonMemory *memory, uint32_t version) {
    /* The structs still change during a version's alphas and betas. */
    if (version >> 24 != 3 || (version >> 4 & 0xf) < RELEASE_CANDIDATE)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++)
        if (layouts[i].minor == (version >> 16 & 0xff)) {
            memory->layout = layouts[i];
            return layouts[i].minor < FIRST_WITH_DEBUG_OFFSETS || read_debug_offsets(memory);
        }
    return false;
}
