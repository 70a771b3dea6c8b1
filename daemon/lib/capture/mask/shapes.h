/* Finds credentials inside text, by the shapes that they are known to have. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum TextKind {
    TEXT_VALUE, /* An argument's value or an error's text. */
    TEXT_NAME,  /* A name or a message of ours. Here "auth: login" is a phrase, and not a key with a value. */
    TEXT_COMMAND, /* The words of a command line, with a zero byte between each two. */
} TextKind;

/*
 * Returns NULL if the text holds no credential. Otherwise it returns a copy with MASK in place of each, which
 * has the same zero bytes. The text may hold any bytes.
 */
GString *mask_shapes(const char *text, size_t size, TextKind kind);
