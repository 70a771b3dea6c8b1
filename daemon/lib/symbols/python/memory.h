/*
 * Reads CPython's objects out of another process, which runs on meanwhile. Any pointer may be stale or made
 * up, so every read may fail and every size is bounded.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The offsets of the fields that we read, in a 64-bit build with the GIL. Those that never moved are
 * constants. */
typedef struct PythonLayout {
    unsigned minor;
    uint64_t first_interpreter;                            /* in _PyRuntimeState */
    uint64_t next_interpreter, first_thread, modules;      /* in PyInterpreterState */
    uint64_t next_thread, thread_id, native_id, top_frame; /* in PyThreadState */
    uint64_t previous, code, instruction, owner;           /* in _PyInterpreterFrame */
    uint64_t file, name, line_table, first_line, bytecode; /* in PyCodeObject */
} PythonLayout;

typedef struct PythonMemory {
    pid_t pid;
    PythonLayout layout;
    uint64_t runtime, code_type; /* These are the addresses of _PyRuntime and PyCode_Type. */
} PythonMemory;

#define PYTHON_OBJECT_TYPE 8
#define PYTHON_OBJECT_SIZE 16

bool python_read(const PythonMemory *memory, uint64_t address, void *ret, size_t size);
/* Returns 0 on a failure, and for a NULL object. */
uint64_t python_read_field(const PythonMemory *memory, uint64_t object, uint64_t offset);
/* Returns a str as UTF-8, cut short if it is very long, or NULL. */
char *python_read_text(const PythonMemory *memory, uint64_t object);
GBytes *python_read_bytes(const PythonMemory *memory, uint64_t object);

typedef struct PythonItem {
    uint64_t hash; /* This is 0 in a dict whose keys are all strings. */
    uint64_t key, value;
} PythonItem;

/* Returns the PythonItems of a dict, or none. */
GArray *python_read_dict(const PythonMemory *memory, uint64_t dict);
/* These return the value, or 0. The second takes an instance of a plain class. */
uint64_t python_find_item(const PythonMemory *memory, uint64_t dict, const char *key);
uint64_t python_find_attribute(const PythonMemory *memory, uint64_t object, const char *name);
