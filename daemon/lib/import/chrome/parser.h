/* Follows yajl's tokens through a trace's structure, and hands over each event as its fields of text. */
#pragma once

#include "daemon/lib/capture/chunk.h"

typedef enum TokenType {
    TOKEN_ABSENT,
    TOKEN_BOOL,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_JSON, /* null, an array or an object, as json_text.h would write it */
} TokenType;

typedef struct Token {
    TokenType type;
    uint32_t offset, size; /* in RawEvent.text, where it is terminated; an absent one is "" */
    uint32_t depth;        /* of a TOKEN_JSON's nesting */
} Token;

/* The commonest come first. */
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
    FIELD_SCOPE,
    FIELD_BP,
    FIELD_BIND_ID,
    FIELD_FLOW_IN,
    FIELD_FLOW_OUT,
    FIELD_EXPLICIT,
    FIELD_UNKNOWN,
    FIELD_DERIVED,
    FIELD_KEY, /* these are of OpenUSD's libTraceData */
    FIELD_TYPE,
    FIELD_VALUE,
    FIELD_DATA,
    FIELD_START,
    FIELD_END,
    FIELD_LOCAL, /* and these of id2 */
    FIELD_GLOBAL,
    N_FIELDS,
} Field;

typedef struct RawArg {
    Token key, value;
} RawArg;

typedef struct RawEvent {
    uint64_t offset;
    bool is_empty; /* an object with no members */
    Token fields[N_FIELDS];
    GArray *args; /* RawArg */
    GString *text;
} RawEvent;

static inline const char *token_text(const RawEvent *event, const Token *token) {
    return event->text->str + token->offset;
}

static inline const char *field_text(const RawEvent *event, Field field) {
    return token_text(event, &event->fields[field]);
}

static inline bool field_is_true(const RawEvent *event, Field field) {
    return event->fields[field].type == TOKEN_BOOL && *field_text(event, field) == 't';
}

/* A consumer embeds this as its first member. */
typedef struct EventHandler EventHandler;
struct EventHandler {
    /* An entry that is no object comes as an event with no fields. */
    void (*event)(EventHandler *handler, const RawEvent *event);
    /* The threads of libTraceData are numbered from 0, and a label may follow its thread's events. */
    void (*usd_event)(EventHandler *handler, uint32_t thread, const RawEvent *event);
    void (*usd_thread)(EventHandler *handler, uint32_t thread, const char *label);
    /* A scalar of the top-level object, or (`described`) of its "metadata" or "otherData". */
    void (*fact)(EventHandler *handler, const char *key, const char *value, bool described);
    uint64_t first_stray; /* the offset of the first entry that is no event, or 0 */
    bool stop;            /* set by the consumer when it has failed */
};

typedef enum ParserPlace {
    PLACE_BEFORE_EVENTS,
    PLACE_BETWEEN_EVENTS,
    PLACE_IN_EVENT,
    PLACE_AFTER_EVENTS,
} ParserPlace;

typedef struct ParserStatus {
    ParserPlace place;
    uint64_t mark;    /* where the open event starts, or where the last one ended */
    uint64_t reached; /* the end of the last token, good or bad */
    bool probing;     /* see parser_restart() */
} ParserStatus;

typedef struct Parser Parser;

Parser *parser_new(EventHandler *handler);
void parser_free(Parser *parser);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Parser, parser_free)

/* `offset` is that of the text in the file. After a failure the parser needs a restart. */
bool parser_feed(Parser *parser, const char *text, size_t size, uint64_t offset);
/* Whether the document was complete. */
bool parser_finish(Parser *parser);
/* Goes on as at the start of the list of events. While `probing`, an object with no "ph" is a failure. */
void parser_restart(Parser *parser, uint64_t offset, bool probing);
ParserStatus parser_status(const Parser *parser);
/* yajl's words for the failure. */
char *parser_fault(const Parser *parser);
