#include "daemon/lib/import/chrome/scanner.h"

#include "daemon/lib/import/chrome/escapes.h"
#include "daemon/lib/import/numbers.h"
#include "daemon/lib/json/json_text.h"
#include "daemon/lib/json/own_json.h"

#define MAX_NAME_SIZE (64 * 1024)
/* Further arguments of an event are dropped. Readers keep far fewer of a span's, and say so. */
#define MAX_ARGS (1 << 18)
#define KEY_SLOTS 256
#define LEAD_PHASES 64
#define LEAD_MEMBERS 16
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static const char *const field_names[N_FIELDS] = {
    "ph",        "ts",       "pid",  "tid",    "name",     "cat",    "dur",        "args",
    "tdur",      "id",       "id2",  "local",  "global",   "scope",  "bp",         "bind_id",
    "flow_in",   "flow_out", "sf",   "weight", "category", "parent", OWN_EXPLICIT, OWN_UNKNOWN,
    OWN_DERIVED, "key",      "type", "value",  "data",     "start",  "end",
};

typedef struct KeySlot {
    uint64_t start; /* the key's first eight bytes */
    uint32_t size;  /* 0 in a free slot */
    Field field;
} KeySlot;

/* This is the text from the end of one value to the start of the next, such as `, "name": `. */
typedef struct Lead {
    uint64_t words[2], masks[2];
    uint32_t size; /* 0 until one is learnt */
    Field field;
} Lead;

struct Scanner {
    RawEvent event;
    uint64_t set_fields; /* a bit for each, so that only those need resetting */
    uint32_t args_capacity;
    char *fault;
    GString *closers; /* of the open arrays and objects in a nested value */
    KeySlot keys[KEY_SLOTS];
    Lead leads[LEAD_PHASES][LEAD_MEMBERS];
};

static const char no_text[SCAN_PADDING];
const JsonToken absent_token = { (char *)no_text };

static inline uint64_t load_word(const char *at) {
    return text_start(at, 8);
}

/* Returns the key's slot in the open-addressed table, or the free slot where it belongs. */
static inline KeySlot *find_key(Scanner *scanner, const char *key, size_t size, uint64_t *ret_start) {
    uint64_t start = *ret_start = text_start(key, size);
    for (size_t i = start * UINT64_C(0x9e3779b97f4a7c15) >> 56;; i++) {
        KeySlot *slot = &scanner->keys[i % KEY_SLOTS];
        if (slot->start == start && slot->size == size &&
            (size <= 8 || !memcmp(key, field_names[slot->field], size)))
            return slot;
        if (slot->size == 0)
            return slot;
    }
}

Scanner *scanner_new(void) {
    Scanner *scanner = g_new0(Scanner, 1);
    scanner->closers = g_string_new(NULL);
    for (Field field = 0; field < N_FIELDS; field++) {
        char key[2 * SCAN_PADDING] = "";
        uint64_t start;
        size_t size = g_strlcpy(key, field_names[field], sizeof(key));
        KeySlot *slot = find_key(scanner, key, size, &start);
        *slot = (KeySlot){ start, size, field };
        scanner->event.fields[field] = absent_token;
    }
    return scanner;
}

void scanner_free(Scanner *scanner) {
    g_string_free(scanner->closers, true);
    g_free(scanner->event.args);
    g_free(scanner);
}

/* Each function below returns the place after what it scanned, or NULL through this one. */
static char *fault_at(Scanner *scanner, char *at) {
    scanner->fault = at;
    return NULL;
}

static inline char *skip_space(char *at) {
    while (G_UNLIKELY((uint8_t)*at <= ' ') && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

/* Finds the next quote, backslash or control byte. A borrow only marks bytes after the first true match. */
static inline char *find_special(char *at) {
    for (;; at += 8) {
        uint64_t word = load_word(at);
        uint64_t marks = ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
                         ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1)) | (word - EACH_BYTE(' '));
        marks &= ~word & EACH_BYTE(0x80);
        if (marks)
            return at + __builtin_ctzll(marks) / 8;
    }
}

static inline char *scan_string(Scanner *scanner, char *at, JsonToken *ret) {
    *ret = (JsonToken){ ++at, .type = TOKEN_STRING };
    while (G_UNLIKELY(*(at = find_special(at)) != '"')) {
        size_t size = *at == '\\' ? escape_size(at) : 0;
        if (size == 0)
            return fault_at(scanner, at);
        ret->has_escapes = true;
        at += size;
    }
    ret->size = at - ret->text;
    return at + 1;
}

/* Returns NULL if there is no digit. */
static inline char *scan_digits(char *start) {
    for (char *at = start;; at += 8) {
        /* Only a digit turns into a number below 10, and adding 0x76 carries any other into the top bit. */
        uint64_t word = load_word(at) ^ EACH_BYTE('0');
        uint64_t others = (word | (word + EACH_BYTE(0x76))) & EACH_BYTE(0x80);
        if (others) {
            at += __builtin_ctzll(others) / 8;
            return at > start ? at : NULL;
        }
    }
}

static inline char *scan_number(char *at) {
    at = scan_digits(at + (*at == '-'));
    if (at && *at == '.')
        at = scan_digits(at + 1);
    if (at && G_UNLIKELY(*at == 'e' || *at == 'E'))
        at = scan_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

char *scan_word(char *at) {
    if (!strncmp(at, "true", 4) || !strncmp(at, "null", 4))
        return at + 4;
    return strncmp(at, "false", 5) ? scan_number(at) : at + 5;
}

__attribute__((always_inline)) static inline char *scan_scalar(Scanner *scanner, char *at, JsonToken *ret) {
    if (*at == '"')
        return scan_string(scanner, at, ret);
    bool is_number = *at <= '9';
    char *end = is_number ? scan_number(at) : scan_word(at);
    if (!end)
        return fault_at(scanner, at + strspn(at, "+-.0123456789eE"));
    *ret = (JsonToken){ at, end - at, TOKEN_NUMBER };
    if (!is_number)
        ret->type = *at == 'n' ? TOKEN_JSON : TOKEN_BOOL;
    return end;
}

/* Moves on to the member's value. */
static inline char *scan_key(Scanner *scanner, char *at, JsonToken *ret) {
    if (G_UNLIKELY(*at != '"'))
        return fault_at(scanner, at);
    if (!(at = scan_string(scanner, at, ret)))
        return NULL;
    at = skip_space(at);
    return G_LIKELY(*at == ':') ? skip_space(at + 1) : fault_at(scanner, at);
}

/* After an element, moves past the brackets that it closes, and past the comma unless none stays open. */
static char *scan_closers(Scanner *scanner, char *at) {
    GString *closers = scanner->closers;
    for (; closers->len > 0; g_string_truncate(closers, closers->len - 1), at++) {
        at = skip_space(at);
        if (*at == ',')
            return skip_space(at + 1);
        if (*at != closers->str[closers->len - 1])
            return fault_at(scanner, at);
    }
    return at;
}

/* This loops where a parser would recurse, so that no depth of nesting overflows the stack. */
__attribute__((noinline)) static char *scan_nested(Scanner *scanner, char *at, JsonToken *ret) {
    GString *closers = g_string_truncate(scanner->closers, 0);
    *ret = (JsonToken){ at, .type = TOKEN_JSON };
    do {
        JsonToken ignored;
        if (closers->len > 0 && closers->str[closers->len - 1] == '}' &&
            !(at = scan_key(scanner, at, &ignored)))
            return NULL;
        if (*at == '[' || *at == '{') {
            char closer = *at == '[' ? ']' : '}';
            g_string_append_c(closers, closer);
            ret->depth = MAX(ret->depth, MIN(closers->len, UINT16_MAX));
            if (*(at = skip_space(at + 1)) != closer)
                continue;
        } else if (!(at = scan_scalar(scanner, at, &ignored))) {
            return NULL;
        }
        if (!(at = scan_closers(scanner, at)))
            return NULL;
    } while (closers->len > 0);
    ret->size = at - ret->text;
    return at;
}

static inline char *scan_value(Scanner *scanner, char *at, JsonToken *ret) {
    return G_UNLIKELY(*at == '[' || *at == '{') ? scan_nested(scanner, at, ret)
                                                : scan_scalar(scanner, at, ret);
}

typedef char *MemberScanner(Scanner *scanner, const JsonToken *key, char *at);

__attribute__((always_inline)) static inline char *scan_object(Scanner *scanner, char *at,
                                                               MemberScanner *scan_member) {
    if (*(at = skip_space(at + 1)) == '}')
        return at + 1;
    for (JsonToken key; (at = scan_key(scanner, at, &key)) && (at = scan_member(scanner, &key, at));
         at = skip_space(at + 1))
        if (*(at = skip_space(at)) != ',')
            return *at == '}' ? at + 1 : fault_at(scanner, at);
    return NULL;
}

static inline char *scan_arg(Scanner *scanner, const JsonToken *key, char *at) {
    RawEvent *event = &scanner->event;
    if (event->n_args == scanner->args_capacity) {
        scanner->args_capacity = 2 * event->n_args + 1;
        event->args = g_renew(RawArg, event->args, scanner->args_capacity);
    }
    RawArg *arg = &event->args[event->n_args];
    event->n_args += event->n_args < MAX_ARGS;
    arg->key = *key;
    return scan_value(scanner, at, &arg->value);
}

static inline Field field_of(Scanner *scanner, const JsonToken *key) {
    const KeySlot *slot = find_key(scanner, key->text, key->size, &(uint64_t){ 0 });
    return slot->size ? slot->field : N_FIELDS;
}

/* Only "args" has a use for a value that is no scalar. */
static inline char *scan_field(Scanner *scanner, Field field, char *at) {
    JsonToken ignored, *token = &ignored;
    if (field < N_FIELDS && *at != 'n' && (field == FIELD_ARGS || (*at != '[' && *at != '{'))) {
        token = &scanner->event.fields[field];
        scanner->set_fields |= UINT64_C(1) << field;
    }
    return scan_value(scanner, at, token);
}

static inline bool is_of_id2(Field field) {
    return field == FIELD_LOCAL || field == FIELD_GLOBAL;
}

static inline char *scan_id2_member(Scanner *scanner, const JsonToken *key, char *at) {
    Field field = field_of(scanner, key);
    return scan_field(scanner, is_of_id2(field) ? field : N_FIELDS, at);
}

/* `at` is at the brace or the comma before a member. */
__attribute__((noinline)) static char *learn_lead(Scanner *scanner, char *start, char *at, Lead *lead) {
    JsonToken key;
    if (!(at = scan_key(scanner, skip_space(at + 1), &key)))
        return NULL;
    Field field = field_of(scanner, &key);
    size_t size = at - start <= (ptrdiff_t)sizeof(lead->words) ? at - start : 0;
    uint8_t masks[sizeof(lead->masks)] = { 0 };
    memset(masks, 0xff, size);
    *lead = (Lead){ .size = size, .field = is_of_id2(field) ? N_FIELDS : field };
    for (int i = 0; i < 2; i++) {
        lead->masks[i] = load_word((char *)masks + 8 * i);
        lead->words[i] = load_word(start + 8 * i) & lead->masks[i];
    }
    return at;
}

static inline bool lead_matches(const Lead *lead, const char *at) {
    return lead->size > 0 && (load_word(at) & lead->masks[0]) == lead->words[0] &&
           (load_word(at + 8) & lead->masks[1]) == lead->words[1];
}

/*
 * A producer writes the same keys in the same order for each phase. So the scanner remembers what led to the
 * nth value of the last such event, and one comparison mostly replaces scanning the key and looking it up.
 * Only the first lead starts with a brace, which is why later members never use the first place.
 */
static inline char *scan_event(Scanner *scanner, char *at) {
    Lead *leads = scanner->leads[0];
    for (size_t n = 0;; n = MIN(n + 1, LEAD_MEMBERS - 1)) {
        Lead *lead = &leads[n];
        char *next = skip_space(at);
        if (n > 0 && *next != ',')
            return *next == '}' ? next + 1 : fault_at(scanner, next);
        if (G_LIKELY(lead_matches(lead, at)))
            at = skip_space(at + lead->size);
        else if (!(at = learn_lead(scanner, at, next, lead)))
            return NULL;

        if (lead->field == FIELD_PH)
            leads = scanner->leads[(uint8_t)at[1] % LEAD_PHASES];
        if (*at == '{' && lead->field == FIELD_ARGS)
            at = scan_object(scanner, at, scan_arg);
        else if (*at == '{' && lead->field == FIELD_ID2)
            at = scan_object(scanner, at, scan_id2_member);
        else
            at = scan_field(scanner, lead->field, at);
        if (!at)
            return NULL;
    }
}

__attribute__((flatten)) const RawEvent *scanner_scan(Scanner *scanner, char **at) {
    RawEvent *event = &scanner->event;
    for (; scanner->set_fields; scanner->set_fields &= scanner->set_fields - 1)
        event->fields[__builtin_ctzll(scanner->set_fields)] = absent_token;
    event->n_args = 0;
    event->is_empty = *skip_space(*at + 1) == '}';

    char *end = event->is_empty ? skip_space(*at + 1) + 1 : scan_event(scanner, *at);
    *at = end ?: scanner->fault;
    return end ? event : NULL;
}

/* The end of a long name gives way to a hash of the whole, so that two names stay two. */
static void shorten_name(JsonToken *token) {
    char tail[16];
    int size = g_snprintf(tail, sizeof(tail), "…%08x", g_str_hash(token->text));
    char *at = g_utf8_find_prev_char(token->text, token->text + MAX_NAME_SIZE - size) ?: token->text;
    token->size = stpcpy(at, tail) - token->text;
}

/* The terminator takes the place of a quote, a comma, a space or a bracket, which the scan has passed. */
static inline void accept_token(JsonToken *token, bool is_name) {
    token->text[token->size] = '\0';
    if (G_UNLIKELY(token->has_escapes))
        token->size = escapes_decode(token->text, token->size, is_name);
    if (G_UNLIKELY(token->size > MAX_NAME_SIZE) && is_name)
        shorten_name(token);
}

const RawEvent *scanner_accept(Scanner *scanner, uint64_t offset) {
    RawEvent *event = &scanner->event;
    event->offset = offset;
    for (uint64_t fields = scanner->set_fields; fields; fields &= fields - 1) {
        Field field = __builtin_ctzll(fields);
        accept_token(&event->fields[field], field != FIELD_ARGS && field != FIELD_DATA);
    }
    /* The strings of a metadata event are names of processes and threads. */
    bool is_metadata = *field_text(event, FIELD_PH) == 'M';
    for (RawArg *arg = event->args; event->n_args > 0 && arg < event->args + event->n_args; arg++) {
        accept_token(&arg->key, true);
        accept_token(&arg->value, is_metadata && arg->value.type == TOKEN_STRING);
    }
    return event;
}

static void append_scalar(GString *text, const JsonToken *token) {
    g_autofree char *copy = g_strndup(token->text, token->size);
    Value value = { VALUE_STRING, .bytes = copy };
    if (token->type == TOKEN_STRING)
        value.size = escapes_decode(copy, token->size, false);
    else if (token->type != TOKEN_NUMBER || !parse_number(copy, &value))
        return (void)g_string_append(text, copy);
    json_append_value(text, &value);
}

void token_append_json(GString *text, const JsonToken *token) {
    Scanner unused; /* The text has been scanned once, so no fault can arise. */
    for (char *at = token->text; at && *(at = skip_space(at));) {
        JsonToken scalar;
        if (strchr("[]{}:,", *at))
            g_string_append_c(text, *at++);
        else if ((at = scan_scalar(&unused, at, &scalar)))
            append_scalar(text, &scalar);
    }
}
