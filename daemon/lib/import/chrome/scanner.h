/*
 * Splits the text of one event into its fields. This is the importer's hot loop, so it is written by hand: it
 * copies nothing and calls nothing for a token, where a general parser does both. It works in two steps.
 * Scanning only reads, so the caller can try again with more text or repair a faulty event. Accepting then
 * decodes and terminates the tokens where they lie.
 */
#pragma once

#include "daemon/lib/capture/event.h"

/* The scanner reads eight bytes at a time, so this many zero bytes must follow its text. */
#define SCAN_PADDING 16

typedef enum TokenType {
    TOKEN_ABSENT,
    TOKEN_BOOL,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_JSON, /* null, an array or an object, as the file has it */
} TokenType;

typedef struct JsonToken {
    char *text; /* an absent token's is "" */
    uint32_t size;
    uint8_t type;
    bool has_escapes;
    uint16_t depth; /* of a TOKEN_JSON's nesting */
} JsonToken;

/* Stands for a field or argument that the event lacks. */
extern const JsonToken absent_token;

/* Returns up to eight bytes of a token's text, with zeros for the rest. */
static inline uint64_t text_start(const char *text, size_t size) {
    uint64_t word;
    memcpy(&word, text, sizeof(word));
    return GUINT64_FROM_LE(word) & (size < 8 ? (UINT64_C(1) << 8 * size) - 1 : UINT64_MAX);
}

typedef enum Field {
    FIELD_PH,
    FIELD_TS,
    FIELD_PID,
    FIELD_TID,
    FIELD_NAME,
    FIELD_CAT,
    FIELD_DUR,
    FIELD_ARGS, /* set only where it is no object */
    FIELD_TDUR,
    FIELD_ID,
    FIELD_ID2,
    FIELD_LOCAL, /* these two are members of id2 */
    FIELD_GLOBAL,
    FIELD_SCOPE,
    FIELD_BP,
    FIELD_BIND_ID,
    FIELD_FLOW_IN,
    FIELD_FLOW_OUT,
    FIELD_SF, /* these four are of samples and their frames */
    FIELD_WEIGHT,
    FIELD_CATEGORY,
    FIELD_PARENT,
    FIELD_EXPLICIT, /* these three are of our own export */
    FIELD_UNKNOWN,
    FIELD_DERIVED,
    FIELD_KEY, /* the rest are of OpenUSD's libTraceData */
    FIELD_TYPE,
    FIELD_VALUE,
    FIELD_DATA,
    FIELD_START,
    FIELD_END,
    N_FIELDS,
} Field;

typedef struct RawArg {
    JsonToken key, value;
} RawArg;

typedef struct RawEvent {
    uint64_t offset;
    bool is_empty; /* an object with no members */
    JsonToken fields[N_FIELDS];
    RawArg *args;
    uint32_t n_args;
} RawEvent;

static inline const char *field_text(const RawEvent *event, Field field) {
    return event->fields[field].text;
}

static inline bool field_is_set(const RawEvent *event, Field field) {
    return event->fields[field].type != TOKEN_ABSENT;
}

static inline bool field_is_true(const RawEvent *event, Field field) {
    return event->fields[field].type == TOKEN_BOOL && *field_text(event, field) == 't';
}

typedef struct Scanner Scanner;

Scanner *scanner_new(void);
void scanner_free(Scanner *scanner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scanner, scanner_free)

/* `*at` is at an object's brace, and moves past the object, or else to the fault. Returns NULL at a fault. */
const RawEvent *scanner_scan(Scanner *scanner, char **at);
/* Changes the scanned text. The event lasts as long as that text, and until the next scan. */
const RawEvent *scanner_accept(Scanner *scanner, uint64_t offset);

/* Returns the end of the number, true, false or null that starts at `at`, or NULL if none does. */
char *scan_word(char *at);
/* Appends a TOKEN_JSON of an accepted event without spaces, and with values as json_text.h writes them. */
void token_append_json(GString *text, const JsonToken *token);
