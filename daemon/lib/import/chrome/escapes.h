/* Decodes the escapes of a JSON string. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns the size of the escape that starts at this backslash, or 0 if JSON has no such escape. */
size_t escape_size(const char *at);
/*
 * Decodes terminated text in place, and returns its new size. Half of a surrogate pair is no character, and a
 * name cannot hold a zero byte. Such escapes stay as they are written, so that two names stay two.
 */
size_t escapes_decode(char *text, size_t size, bool is_name);
