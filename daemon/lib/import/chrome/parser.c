#include "daemon/lib/import/chrome/parser.h"

#include <yajl/yajl_parse.h>

#include "daemon/lib/import/numbers.h"
#include "daemon/lib/json/json_text.h"
#include "daemon/lib/json/own_json.h"

/* What is kept of one event. Values are cut to less later on, and that cut is counted. */
#define MAX_STRING_SIZE (4 * CHUNK_MAX_BYTES)
#define MAX_EVENT_SIZE (8 << 20)
/* A deeper argument is kept as a string, since readers of JSON tend to recurse. */
#define MAX_JSON_DEPTH 64

/* The array or object that the parser is in. */
typedef enum Context {
    IN_NOTHING,
    IN_ROOT,
    IN_FACTS,
    IN_EVENTS,
    IN_EVENT,
    IN_ARGS,
    IN_ID2,
    IN_USD,
    IN_USD_THREADS,
    IN_USD_THREAD,
    IN_USD_EVENTS,
    N_CONTEXTS,
} Context;

struct Parser {
    EventHandler *handler;
    yajl_handle yajl;
    uint64_t offset; /* of the text being fed */
    ParserStatus status;
    bool bare_array;

    Context context, outer[N_CONTEXTS];
    GString *key;    /* the latest outside an event */
    Field field;     /* the latest inside one; N_FIELDS if it is of no use */
    uint32_t stored; /* a bit for each field that the event has */
    Token arg_key;
    uint32_t usd_thread;

    uint64_t n_nested; /* levels within a value that is skipped or kept whole */
    Token nested;      /* absent if it is skipped */
    RawEvent event;
};

#define WORD(text)                                                                                           \
    { text, sizeof(text) - 1 }
static const struct {
    const char *text;
    size_t size;
} field_names[N_FIELDS] = {
    WORD("ph"),       WORD("ts"),         WORD("pid"),       WORD("tid"),       WORD("name"),
    WORD("cat"),      WORD("dur"),        WORD("args"),      WORD("tdur"),      WORD("id"),
    WORD("id2"),      WORD("scope"),      WORD("bp"),        WORD("bind_id"),   WORD("flow_in"),
    WORD("flow_out"), WORD(OWN_EXPLICIT), WORD(OWN_UNKNOWN), WORD(OWN_DERIVED), WORD("key"),
    WORD("type"),     WORD("value"),      WORD("data"),      WORD("start"),     WORD("end"),
    WORD("local"),    WORD("global"),
};

/* Where an array or object leads, by the key that it stands under; NULL is any. */
static const struct {
    Context from;
    const char *key;
    char bracket;
    Context to;
} paths[] = {
    { IN_EVENTS, NULL, '{', IN_EVENT },           { IN_NOTHING, NULL, '{', IN_ROOT },
    { IN_NOTHING, NULL, '[', IN_EVENTS },         { IN_ROOT, "traceEvents", '[', IN_EVENTS },
    { IN_ROOT, "metadata", '{', IN_FACTS },       { IN_ROOT, "otherData", '{', IN_FACTS },
    { IN_ROOT, "libTraceData", '{', IN_USD },     { IN_USD, "threadEvents", '[', IN_USD_THREADS },
    { IN_USD_THREADS, NULL, '{', IN_USD_THREAD }, { IN_USD_THREAD, "events", '[', IN_USD_EVENTS },
    { IN_USD_EVENTS, NULL, '{', IN_EVENT },
};

static uint64_t position(const Parser *parser) {
    return parser->offset + yajl_get_bytes_consumed(parser->yajl);
}

static void reset_event(Parser *parser) {
    RawEvent *event = &parser->event;
    event->offset = position(parser) - 1;
    event->is_empty = true;
    for (; parser->stored; parser->stored &= parser->stored - 1)
        event->fields[__builtin_ctz(parser->stored)] = (Token){ TOKEN_ABSENT };
    if (event->args->len > 0)
        g_array_set_size(event->args, 0);
    g_string_truncate(event->text, 1);
}

static bool is_full(const Parser *parser) {
    return parser->event.text->len >= MAX_EVENT_SIZE;
}

static inline Token keep(Parser *parser, TokenType type, const void *bytes, size_t size) {
    GString *text = parser->event.text;
    if (G_UNLIKELY(text->len >= 2 * MAX_EVENT_SIZE))
        return (Token){ TOKEN_ABSENT };
    Token token = { type, text->len, MIN(size, MAX_STRING_SIZE) };
    if (text->len + token.size + 2 > text->allocated_len)
        g_string_set_size(text, text->len + token.size + 1);
    *(char *)mempcpy(text->str + token.offset, bytes, token.size) = '\0';
    text->len = token.offset + token.size + 1;
    return token;
}

static inline void store(Parser *parser, Token token) {
    if (parser->context == IN_ARGS && token.type != TOKEN_ABSENT)
        g_array_append_vals(parser->event.args, &(RawArg){ parser->arg_key, token }, 1);
    if (parser->context != IN_ARGS && parser->field < N_FIELDS) {
        parser->event.fields[parser->field] = token;
        parser->stored |= 1U << parser->field;
    }
}

static bool in_event(const Parser *parser) {
    return parser->context >= IN_EVENT && parser->context <= IN_ID2;
}

/* Where the next piece of a nested value goes, after a comma if it needs one. NULL if it is not kept. */
static GString *nested_text(Parser *parser) {
    GString *text = parser->event.text;
    if (parser->nested.type == TOKEN_ABSENT || is_full(parser))
        return NULL;
    if (text->len > parser->nested.offset && !strchr("[{:", text->str[text->len - 1]))
        g_string_append_c(text, ',');
    return text;
}

static void append_nested(Parser *parser, TokenType type, const char *bytes, size_t size) {
    GString *text = nested_text(parser);
    if (text && type == TOKEN_STRING) {
        json_append_string(text, bytes, MIN(size, MAX_STRING_SIZE));
    } else if (text && type == TOKEN_NUMBER) {
        Value value;
        parse_number(g_string_append_len(g_string_truncate(parser->key, 0), bytes, (gssize)size)->str,
                     &value);
        json_append_value(text, &value);
    } else if (text) {
        g_string_append_len(text, bytes, (gssize)size);
    }
}

static void report_stray_entry(Parser *parser) {
    reset_event(parser);
    parser->event.is_empty = false;
    parser->handler->event(parser->handler, &parser->event);
}

static void on_outer_scalar(Parser *parser, const char *bytes, size_t size) {
    EventHandler *handler = parser->handler;
    g_autofree char *text = g_strndup(bytes, MIN(size, CHUNK_MAX_BYTES));
    if (parser->context == IN_ROOT || parser->context == IN_FACTS) {
        handler->fact(handler, parser->key->str, text, parser->context == IN_FACTS);
    } else if (parser->context == IN_USD_THREAD && g_str_equal(parser->key->str, "thread")) {
        handler->usd_thread(handler, parser->usd_thread, text);
    } else if (parser->context == IN_EVENTS) {
        report_stray_entry(parser);
        parser->status.mark = position(parser);
    }
}

static int on_scalar(Parser *parser, TokenType type, const char *bytes, size_t size) {
    if (parser->n_nested > 0)
        append_nested(parser, type, bytes, size);
    else if (!in_event(parser))
        on_outer_scalar(parser, bytes, size);
    else if (parser->context == IN_ARGS || (parser->field < N_FIELDS && type != TOKEN_JSON))
        store(parser, keep(parser, type, bytes, size));
    return true;
}

static int on_null(void *parser) {
    return on_scalar(parser, TOKEN_JSON, "null", strlen("null"));
}

static int on_boolean(void *parser, int value) {
    const char *text = value ? "true" : "false";
    return on_scalar(parser, TOKEN_BOOL, text, strlen(text));
}

static int on_number(void *parser, const char *text, size_t size) {
    return on_scalar(parser, TOKEN_NUMBER, text, size);
}

static int on_string(void *parser, const unsigned char *text, size_t size) {
    return on_scalar(parser, TOKEN_STRING, (const char *)text, size);
}

static Field find_field(const unsigned char *key, size_t size, Field first, Field end) {
    for (Field field = first; field < end; field++)
        if (field_names[field].size == size && field_names[field].text[0] == (char)key[0] &&
            field_names[field].text[1] == (char)key[1] &&
            (size == 2 || !memcmp(field_names[field].text, key, size)))
            return field;
    return N_FIELDS;
}

static int on_key(void *context, const unsigned char *key, size_t size) {
    Parser *parser = context;
    if (parser->n_nested > 0) {
        append_nested(parser, TOKEN_STRING, (const char *)key, size);
        if (parser->nested.type != TOKEN_ABSENT && !is_full(parser))
            g_string_append_c(parser->event.text, ':');
    } else if (parser->context == IN_EVENT) {
        parser->field = find_field(key, size, 0, FIELD_LOCAL);
        parser->event.is_empty = false;
    } else if (parser->context == IN_ID2) {
        parser->field = find_field(key, size, FIELD_LOCAL, N_FIELDS);
    } else if (parser->context == IN_ARGS) {
        parser->arg_key = keep(parser, TOKEN_STRING, key, size);
    } else {
        g_string_append_len(g_string_truncate(parser->key, 0), (const char *)key, MIN(size, CHUNK_MAX_BYTES));
    }
    return true;
}

/* IN_NOTHING if the value has no structure that matters. */
static Context find_path(const Parser *parser, char bracket) {
    if (parser->context == IN_EVENT && bracket == '{')
        return parser->field == FIELD_ARGS ? IN_ARGS : parser->field == FIELD_ID2 ? IN_ID2 : IN_NOTHING;
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (paths[i].from == parser->context && paths[i].bracket == bracket &&
            (!paths[i].key || g_str_equal(paths[i].key, parser->key->str)))
            return paths[i].to;
    return IN_NOTHING;
}

static void open_nested(Parser *parser, char bracket) {
    if (parser->n_nested++ == 0) {
        bool kept =
            parser->context == IN_ARGS || (parser->context == IN_EVENT && parser->field == FIELD_ARGS);
        parser->nested =
            (Token){ kept && !is_full(parser) ? TOKEN_JSON : TOKEN_ABSENT, parser->event.text->len };
        if (parser->context == IN_EVENTS)
            report_stray_entry(parser);
    }
    parser->nested.depth = MAX(parser->nested.depth, parser->n_nested);
    append_nested(parser, TOKEN_JSON, &bracket, 1);
}

static void close_nested(Parser *parser, char bracket) {
    Token *token = &parser->nested;
    GString *text = parser->event.text;
    if (token->type != TOKEN_ABSENT && !is_full(parser))
        g_string_append_c(text, bracket);
    if (--parser->n_nested > 0 || token->type == TOKEN_ABSENT)
        return;
    token->size = text->len - token->offset;
    if (is_full(parser) || token->depth > MAX_JSON_DEPTH)
        token->type = TOKEN_STRING;
    g_string_append_c(text, '\0');
    store(parser, *token);
}

static int on_open(Parser *parser, char bracket) {
    Context inner = parser->n_nested > 0 ? IN_NOTHING : find_path(parser, bracket);
    if (inner == IN_NOTHING) {
        open_nested(parser, bracket);
        return true;
    }

    if (inner == IN_EVENT)
        reset_event(parser);
    if (inner == IN_EVENT && parser->context == IN_EVENTS) {
        parser->status.place = PLACE_IN_EVENT;
        parser->status.mark = parser->event.offset;
    } else if (inner == IN_EVENTS) {
        parser->bare_array = parser->context == IN_NOTHING;
        parser->status.place = PLACE_BETWEEN_EVENTS;
        parser->status.mark = position(parser);
    }
    parser->outer[inner] = parser->context;
    parser->context = inner;
    return true;
}

static bool deliver_event(Parser *parser) {
    if (parser->status.probing && parser->event.fields[FIELD_PH].type == TOKEN_ABSENT)
        return false;
    parser->handler->event(parser->handler, &parser->event);
    parser->status = (ParserStatus){ PLACE_BETWEEN_EVENTS, position(parser) };
    return true;
}

static int on_close(Parser *parser, char bracket) {
    if (parser->n_nested > 0) {
        close_nested(parser, bracket);
        return true;
    }

    Context closed = parser->context;
    parser->context = parser->outer[closed];
    if (closed == IN_EVENT && parser->context == IN_EVENTS)
        return deliver_event(parser);
    if (closed == IN_EVENT)
        parser->handler->usd_event(parser->handler, parser->usd_thread, &parser->event);
    else if (closed == IN_USD_THREAD)
        parser->usd_thread++;
    else if (closed == IN_EVENTS)
        parser->status.place = PLACE_AFTER_EVENTS;
    return true;
}

static int on_open_object(void *parser) {
    return on_open(parser, '{');
}

static int on_close_object(void *parser) {
    return on_close(parser, '}');
}

static int on_open_array(void *parser) {
    return on_open(parser, '[');
}

static int on_close_array(void *parser) {
    return on_close(parser, ']');
}

static void start_yajl(Parser *parser) {
    static const yajl_callbacks callbacks = { on_null,         on_boolean,    NULL,           NULL,
                                              on_number,       on_string,     on_open_object, on_key,
                                              on_close_object, on_open_array, on_close_array };
    parser->yajl = yajl_alloc(&callbacks, NULL, parser);
    yajl_config(parser->yajl, yajl_dont_validate_strings, 1); /* the tables and the exports mend bad UTF-8 */
    parser->context = IN_NOTHING;
    parser->n_nested = 0;
}

Parser *parser_new(EventHandler *handler) {
    Parser *parser = g_new0(Parser, 1);
    parser->handler = handler;
    parser->key = g_string_new(NULL);
    parser->event.args = g_array_new(false, false, sizeof(RawArg));
    parser->event.text = g_string_new_len("", 1);
    start_yajl(parser);
    return parser;
}

void parser_free(Parser *parser) {
    yajl_free(parser->yajl);
    g_string_free(parser->key, true);
    g_array_unref(parser->event.args);
    g_string_free(parser->event.text, true);
    g_free(parser);
}

bool parser_feed(Parser *parser, const char *text, size_t size, uint64_t offset) {
    parser->offset = offset;
    bool ok = yajl_parse(parser->yajl, (const unsigned char *)text, size) == yajl_status_ok;
    parser->status.reached = position(parser);
    return ok;
}

bool parser_finish(Parser *parser) {
    return yajl_complete_parse(parser->yajl) == yajl_status_ok;
}

void parser_restart(Parser *parser, uint64_t offset, bool probing) {
    const char *opening = parser->bare_array ? "[" : "{\"traceEvents\":[";
    yajl_free(parser->yajl);
    start_yajl(parser);
    parser_feed(parser, opening, strlen(opening), 0);
    parser->status = (ParserStatus){ PLACE_BETWEEN_EVENTS, offset, offset, probing };
}

ParserStatus parser_status(const Parser *parser) {
    return parser->status;
}

char *parser_fault(const Parser *parser) {
    unsigned char *text = yajl_get_error(parser->yajl, false, NULL, 0);
    char *fault = g_strchomp(g_strdelimit(g_strdup((const char *)text), ".\n", ' '));
    yajl_free_error(parser->yajl, text);
    return fault;
}
