/* C text as tokens, without comments, preprocessor lines and the words that say nothing about a call. */
#pragma once

#include "ctl/record/calls/prototypes.h"

#define TOKENS_MAX_NESTING 32

typedef struct Token {
    const char *text;
    unsigned line;
} Token;

/* A position in a list of tokens. An empty token ends the list. */
typedef struct Cursor {
    const Token *at;
} Cursor;

/* The texts belong to the set. */
GArray *tokens_read(Prototypes *set, const char *text, size_t size);

static inline bool token_is(const Token *token, const char *text) {
    return g_str_equal(token->text, text);
}

static inline bool token_is_word(const Token *token) {
    return g_ascii_isalpha(token->text[0]) || token->text[0] == '_';
}

static inline bool cursor_at_end(const Cursor *cursor) {
    return cursor->at->text[0] == '\0';
}

/* Moves past the token if it has this text. */
bool cursor_take(Cursor *cursor, const char *text);
/* Moves past one token, or past the bracket that closes it. */
void cursor_skip(Cursor *cursor);
/*
 * Evaluates an integer constant expression. Returns false if it holds anything else, such as sizeof or a
 * macro.
 */
bool cursor_evaluate(Cursor *cursor, const Prototypes *set, int64_t *ret);
