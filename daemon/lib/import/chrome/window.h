/*
 * A moving window on the file's text, with the steps that read JSON outside events. That JSON may hold
 * strings and lists of any size, so these steps stream, and keep little or nothing of what they pass.
 */
#pragma once

#include <stdio.h>

#include "daemon/lib/import/input.h"

typedef struct Window {
    ImportInput *input;
    GString *text; /* from `base` on, as far as it was read, and then SCAN_PADDING zero bytes */
    uint64_t base, end;
    uint64_t at;   /* the offset of what comes next */
    bool is_final; /* it reaches to the end of the file */
} Window;

static inline char *window_text(const Window *window, uint64_t offset) {
    return window->text->str + (offset - window->base);
}

/* Forgets what lies before `at`, and reads until `size` bytes follow it. Returns false if it got no more. */
bool window_fill(Window *window, size_t size);

/* Returns the next byte, or EOF. */
static inline int window_peek(Window *window) {
    if (window->at == window->end && !window_fill(window, 1))
        return EOF;
    return (uint8_t)*window_text(window, window->at);
}

/* Moves past white space, and returns the next byte. */
static inline int window_peek_token(Window *window) {
    int c;
    while ((c = window_peek(window)) != EOF && g_ascii_isspace(c))
        window->at++;
    return c;
}

/* The rest return false at a fault, and leave `at` there. */

/* Moves past this character, if it is the next token. */
bool window_take(Window *window, char c);
/* Gives the decoded start of a string, or the text of a number, true, false or null. */
bool window_read_scalar(Window *window, GString *ret);
/* Checks the value's tokens and counts its brackets, which is enough to find its end. */
bool window_skip_value(Window *window);
