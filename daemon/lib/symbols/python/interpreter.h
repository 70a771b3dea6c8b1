/* The threads and frames of a running CPython, read from outside without stopping it. */
#pragma once

#include "daemon/lib/symbols/object_file.h"
#include "daemon/lib/symbols/python/code.h"

#define PYTHON_FRAME_SIZE 80 /* Every field that we need lies within so many bytes. */
#define PYTHON_MAX_FRAMES 256
#define PYTHON_MANY_FRAMES 128 /* A copy with so many frames may have been cut off for want of room. */

/* How to copy one thread's frames. A BPF program follows this too. */
typedef struct PythonRecipe {
    uint64_t root_address; /* The thread's state has a pointer here. */
    int64_t inner_offset;  /* The root has the top frame's address here. It is the frame itself if this is
                              negative. */
    uint64_t previous_offset;
} PythonRecipe;

typedef struct PythonFrame {
    uint64_t address;
    uint8_t bytes[PYTHON_FRAME_SIZE];
} PythonFrame;

typedef struct PythonFrames {
    uint64_t root;
    uint64_t n;
    PythonFrame frames[PYTHON_MAX_FRAMES]; /* The innermost comes first. */
} PythonFrames;

typedef struct Python {
    PythonMemory memory;
    const ObjectFile *file; /* This holds the interpreter. It is only ever compared. */
    Leftovers *leftovers;
    GHashTable *codes;   /* This has each PythonCode by its address. */
    GHashTable *threads; /* This has each thread's state by the thread's id inside its pid namespace. */
    GHashTable *names;   /* This has each thread's name by its pthread_t. */
    uint64_t active;     /* This is the dict threading._active. */
    int64_t listed_us, named_us;
} Python;

/* Returns NULL, with a warning, if the version is unknown or the process may not be read. */
Python *python_new(pid_t pid, const ObjectFile *file, uint64_t bias, Leftovers *leftovers);
void python_free(Python *python);

/* These take a thread's id inside its pid namespace, and fail for a thread that Python does not know. */
bool python_find_thread(Python *python, pid_t inner_tid, PythonRecipe *ret);
const char *python_thread_name(Python *python, pid_t inner_tid);

void python_copy_frames(const Python *python, const PythonRecipe *recipe, PythonFrames *ret);
/* Returns the code at the address, or NULL. It stays valid until it has been retired and freed. */
PythonCode *python_find_code(Python *python, uint64_t address);
