/* Tells from a key's name whether its value is a credential. docs/security.md lists the rules for users. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The order is from the least to the most that is masked. */
typedef enum KeyKind {
    KEY_PLAIN,
    KEY_VALUE,     /* As in "value": the argument before it may name a credential. */
    KEY_AMBIGUOUS, /* As in "pass" and "auth": the value is masked if it looks made up. */
    KEY_TOKEN,     /* Text is masked. A number under such a key is a handle or a count. */
    KEY_PASSWORD,  /* Text and numbers are masked. */
    KEY_REDACTED,  /* The user named it, so any value is masked. */
} KeyKind;

KeyKind key_kind(const char *name, size_t size);
/* Returns whether this text is to be masked under a key of this kind. */
bool key_hides_text(KeyKind kind, const char *text, size_t size);
/* Returns the kind of a value that is itself a credential's name,
 * such as "DB_PASSWORD", or else KEY_PLAIN. */
KeyKind key_kind_of_value(const char *text, size_t size);
