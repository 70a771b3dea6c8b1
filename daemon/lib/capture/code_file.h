/*
 * Looking up a sampled frame in the functions of its file. A frame in a file whose functions are not known
 * has "INODE OFFSET" as its site's detail, so that it can be named later.
 */
#pragma once

#include "proto/kernel.pb-c.h"

/* The position of the function that holds the offset, or SIZE_MAX. */
static inline size_t code_file_function_at(const Pb__CodeFile *file, uint64_t offset) {
    size_t low = 0, high = file->n_offsets;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (file->offsets[middle] <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && offset - file->offsets[low - 1] < file->sizes[low - 1] ? low - 1 : SIZE_MAX;
}
