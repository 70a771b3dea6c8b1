/*
 * The text is read once, word by word. Each word and what follows it is tried against a few shapes, and
 * nearly all words are passed over after a look at their length and at the next byte. A shape that matches
 * hides a range, and the scan goes on behind that range. Nothing is allocated unless something is hidden.
 *
 * Each shape looks ahead either over the range that it hides or over a bounded distance, so the time is
 * linear.
 */
#include "daemon/lib/capture/mask/shapes.h"

#include "daemon/lib/capture/mask/keys.h"
#include "daemon/lib/capture/mask/policy.h"

#define MIN_TOKEN_SIZE 20
#define MAX_LOOK_AHEAD 512

/* Some programs take a password after a flag of one letter, which means something else to other programs. */
typedef struct Program {
    const char *prefix;
    char flag;
    bool is_apart; /* The password may be the next word. For mysql that word is the database. */
} Program;

/* "login" stands for "docker login" and its likes. In docker's other commands, -p is a port. */
static const Program programs[] = {
    { "mysql", 'p' },       { "mariadb", 'p' },      { "sshpass", 'p', true }, { "mongo", 'p', true },
    { "login", 'p', true }, { "redis-", 'a', true }, { "curl", 'u', true },    { "ldap", 'w', true },
};

/* Issuers start their tokens with these. */
static const char *const token_prefixes[] = {
    "ghp_",  "gho_",  "ghu_",     "ghs_",    "ghr_",     "github_pat_",     "glpat-",   "xoxb-",
    "xoxp-", "xoxa-", "xoxs-",    "xapp-",   "sk_live_", "sk_test_",        "rk_live_", "whsec_",
    "AIza",  "ya29.", "pypi-AgE", "dop_v1_", "hvs.",     "AGE-SECRET-KEY-",
};
/* Ordinary names start with these too, so a long run of letters and digits must follow. */
static const char *const weak_prefixes[] = { "sk-", "hf_", "npm_", "SG.", "AKIA", "ASIA" };

typedef struct ShapeScan {
    const char *start, *end;
    TextKind kind;
    const char *copied; /* The text before this is in `masked` already. */
    GString *masked;
    const Program *program; /* The last one that the text named. */
} ShapeScan;

static const bool is_word_byte[256] = {
    ['a' ... 'z'] = true, ['A' ... 'Z'] = true, ['0' ... '9'] = true,
    ['_'] = true,         ['-'] = true,         ['.'] = true,
};

static inline bool starts_with(const ShapeScan *scan, const char *at, const char *prefix) {
    size_t size = strlen(prefix);
    return (size_t)(scan->end - at) >= size && memcmp(at, prefix, size) == 0;
}

static inline bool word_is(const char *word, const char *end, const char *lower) {
    return (size_t)(end - word) == strlen(lower) && (*word | 0x20) == (*lower | 0x20) &&
           g_ascii_strncasecmp(word, lower, end - word) == 0;
}

/* The lists are short constants, for which a few inlined comparisons are faster than strchr(). */
static inline bool is_one_of(const ShapeScan *scan, const char *at, const char *bytes) {
    for (; at < scan->end && *bytes; bytes++)
        if (*at == *bytes)
            return true;
    return false;
}

static inline const char *skip(const ShapeScan *scan, const char *at, const char *bytes) {
    while (is_one_of(scan, at, bytes))
        at++;
    return at;
}

/* Returns the first of `bytes`, the first zero byte or `limit`. */
static const char *find_within(const char *at, const char *limit, const char *bytes) {
    while (at < limit && !strchr(bytes, *at))
        at++;
    return at;
}

static const char *find(const ShapeScan *scan, const char *at, const char *bytes) {
    return find_within(at, scan->end, bytes);
}

static const char *look_ahead(const ShapeScan *scan, const char *at) {
    return at + MIN(scan->end - at, MAX_LOOK_AHEAD);
}

/* This and each shape below return where the scan goes on, or NULL if they hid nothing. */
static const char *hide(ShapeScan *scan, const char *from, const char *to) {
    if (from >= to || starts_with(scan, from, MASK))
        return NULL;
    scan->masked = scan->masked ?: g_string_new(NULL);
    g_string_append(g_string_append_len(scan->masked, scan->copied, from - scan->copied), MASK);
    mask_count(from, to - from);
    return scan->copied = to;
}

static bool has_random_run(const char *word, const char *end) {
    size_t run = 0;
    bool has_digit_or_capital = false;
    for (; word < end && !(run >= MIN_TOKEN_SIZE && has_digit_or_capital); word++) {
        run = g_ascii_isalnum(*word) ? run + 1 : 0;
        has_digit_or_capital = run > 0 && (has_digit_or_capital || !g_ascii_islower(*word));
    }
    return run >= MIN_TOKEN_SIZE && has_digit_or_capital;
}

static bool is_token(const ShapeScan *scan, const char *word, const char *end) {
    /* A JSON Web Token has parts between dots, and the first is an object in base64. */
    if (starts_with(scan, word, "eyJ"))
        return memchr(word, '.', end - word);
    for (size_t i = 0; i < G_N_ELEMENTS(token_prefixes); i++)
        if (*word == *token_prefixes[i] && starts_with(scan, word, token_prefixes[i]))
            return true;
    for (size_t i = 0; i < G_N_ELEMENTS(weak_prefixes); i++)
        if (*word == *weak_prefixes[i] && starts_with(scan, word, weak_prefixes[i]))
            return has_random_run(word, end);
    return false;
}

static const char *hide_private_key(ShapeScan *scan, const char *after_begin) {
    const char *title_end = find_within(after_begin, look_ahead(scan, after_begin), "-");
    if (!memmem(after_begin, title_end - after_begin, "PRIVATE KEY", strlen("PRIVATE KEY")))
        return NULL;
    const char *body = skip(scan, title_end, "-"), *to = body;
    while (to < scan->end && *to && !starts_with(scan, to, "-----END"))
        to++;
    return hide(scan, body, to);
}

/* Takes "user:password@host" or "token@host", which follow a URL's scheme. */
static const char *hide_user_info(ShapeScan *scan, const char *user) {
    const char *url_end = find_within(user, look_ahead(scan, user), " \t\r\n\"<>");
    const char *host_end = find_within(user, url_end, "/?#"), *at_sign = memrchr(user, '@', host_end - user);
    const char *colon = memchr(user, ':', (at_sign ?: host_end) - user);
    /* People leave a '/' in a password unescaped. Then what follows the colon is no port. */
    if (!at_sign && colon && *user != '[' && skip(scan, colon + 1, G_CSET_DIGITS) != host_end)
        at_sign = memchr(colon, '@', url_end - colon);
    if (!at_sign)
        return NULL;
    if (colon && colon + 1 < at_sign)
        return hide(scan, colon + 1, at_sign);
    return at_sign - user >= MIN_TOKEN_SIZE ? hide(scan, user, at_sign) : NULL;
}

/* Go's MySQL driver takes "user:password@tcp(host)", with no scheme. */
static const char *hide_in_dsn(ShapeScan *scan, const char *password) {
    const char *at_sign = find_within(password, look_ahead(scan, password), "@: \"");
    return starts_with(scan, at_sign, "@tcp(") || starts_with(scan, at_sign, "@unix(")
               ? hide(scan, password, at_sign)
               : NULL;
}

/* In text that was itself quoted, backslashes come before both the opening and the closing quote. */
static const char *find_closing_quote(const ShapeScan *scan, const char *from, size_t n_backslashes) {
    size_t run = 0;
    const char *at = from;
    for (; at < scan->end && *at; at++) {
        if (*at == from[-1] && run % (2 * n_backslashes + 2) == n_backslashes)
            return at - n_backslashes;
        run = *at == '\\' ? run + 1 : 0;
    }
    return at;
}

static const char *find_bare_end(const ShapeScan *scan, const char *from, const char *stops) {
    const char *to = find(scan, from, stops);
    while (to > from && strchr(",)}\\", to[-1]))
        to--;
    return to;
}

#define WORD_STOPS " \t\r\n&;\"'"
#define LINE_STOPS "\r\n\""

/* Hides the value at `from`, which is quoted or ends at one of `stops`, if the key calls for that. */
static const char *hide_value(ShapeScan *scan, KeyKind key, const char *from, const char *stops) {
    const char *quote = skip(scan, from, "\\");
    /* Python writes bytes as b'...'. */
    quote += is_one_of(scan, quote, "b") && is_one_of(scan, quote + 1, "'");
    /* An ambiguous key seldom hides its value, so the search for the value's end must be bounded. */
    ShapeScan near = *scan;
    near.end = key == KEY_AMBIGUOUS ? look_ahead(scan, quote) : scan->end;

    const char *to;
    if (*stops && is_one_of(scan, quote, "\"'")) {
        to = find_closing_quote(&near, quote + 1, *from == '\\' ? quote - from : 0);
        from = quote + 1;
    } else {
        to = *stops ? find_bare_end(&near, from, stops) : find(&near, from, "");
        bool is_scheme =
            word_is(from, to, "bearer") || word_is(from, to, "basic") || word_is(from, to, "token");
        if (is_scheme && is_one_of(scan, to, " "))
            to = find_bare_end(&near, to + 1, stops);
        /* A prepared statement has a placeholder where the value would be. */
        if (to - from <= 3 && is_one_of(scan, from, "?$%"))
            return NULL;
    }
    return key_hides_text(key, from, to - from) ? hide(scan, from, to) : NULL;
}

static bool ends_with(const char *word, const char *end, const char *lower) {
    return (size_t)(end - word) >= strlen(lower) && word_is(end - strlen(lower), end, lower);
}

/* Takes key=value, "key": value, and headers. */
static const char *hide_pair(ShapeScan *scan, const char *word, const char *end) {
    const char *after_quote = skip(scan, end, "\\\"']"), *sign = skip(scan, after_quote, " ");
    bool is_colon = is_one_of(scan, sign, ":");
    if (is_colon ? scan->kind == TEXT_NAME && after_quote == end : !is_one_of(scan, sign, "="))
        return NULL;
    if (is_one_of(scan, sign + 1, ":") || (sign == end && is_one_of(scan, sign + 1, "=")))
        return NULL;
    KeyKind key = key_kind(word, end - word);
    if (key < KEY_AMBIGUOUS)
        return NULL;

    /* A flag or a variable that is a word of a command line has all the rest of that word as its value. */
    bool starts_word = scan->kind == TEXT_COMMAND && (word == scan->start || !word[-1]);
    if (starts_word && !is_colon && (*word == '-' || g_ascii_isupper(end[-1])))
        return hide_value(scan, key, sign + 1, "");
    bool is_header = is_colon && (ends_with(word, end, "authorization") || ends_with(word, end, "cookie"));
    const char *value = skip(scan, sign + 1, "=>");
    /* In "password= user=x" the value is empty. */
    if (is_colon || sign > end || value > sign + 1)
        value = skip(scan, value, " \t");
    return hide_value(scan, key, value, is_header ? LINE_STOPS : WORD_STOPS);
}

/* Returns the next word of a command line, of a line of shell, or of a list in quotes; or NULL. */
static const char *next_word(const ShapeScan *scan, const char *end, const char **ret_stops) {
    *ret_stops = WORD_STOPS;
    if (end < scan->end && !*end) {
        *ret_stops = "";
        return end + 1;
    }
    if (is_one_of(scan, end, "\"'") && is_one_of(scan, end + 1, ","))
        return skip(scan, end + 2, " ");
    return is_one_of(scan, end, " ") ? skip(scan, end, " ") : NULL;
}

static const char *hide_short_flag(ShapeScan *scan, const char *word, const char *end) {
    const char *stops, *value = next_word(scan, end, &stops);
    if (end - word > 2 || !value) {
        value = word + 2;
        stops = scan->kind == TEXT_COMMAND && word > scan->start && !word[-1] ? "" : WORD_STOPS;
    } else if (!scan->program->is_apart) {
        return NULL;
    }
    return hide_value(scan, KEY_PASSWORD, value, stops);
}

static const char *hide_flag(ShapeScan *scan, const char *word, const char *end) {
    if (scan->program && end - word >= 2 && word[1] == scan->program->flag)
        return hide_short_flag(scan, word, end);
    const char *stops, *value = next_word(scan, end, &stops);
    if (!value || is_one_of(scan, value, "-") || starts_with(scan, word, "--no-") ||
        starts_with(scan, word, "--ask-"))
        return NULL;
    bool is_curl_user = scan->program && scan->program->flag == 'u' && ends_with(word, end, "-user");
    KeyKind key = is_curl_user ? KEY_PASSWORD : key_kind(word, end - word);
    return key >= KEY_AMBIGUOUS ? hide_value(scan, key, value, stops) : NULL;
}

static bool is_plain_word(const char *word, const char *end) {
    for (const char *at = word + 1; at < end; at++)
        if (!g_ascii_islower(*at) && !(*at == '.' && at + 1 == end))
            return false;
    return true;
}

/* Basic authentication sends "user:password" in base64. */
static bool is_basic_credential(const char *word, const char *end) {
    uint8_t plain[MAX_LOOK_AHEAD];
    size_t size =
        g_base64_decode_step(word, MIN(end - word, MAX_LOOK_AHEAD), plain, &(int){ 0 }, &(guint){ 0 });
    return memchr(plain, ':', size) && g_utf8_validate_len((const char *)plain, size, NULL);
}

/* Takes the word after "Bearer" or "Basic", and SQL's PASSWORD 'x' and IDENTIFIED BY 'x'. */
static const char *hide_after_keyword(ShapeScan *scan, const char *word, const char *end) {
    const char *value = end + 1;
    bool is_bearer = word_is(word, end, "bearer");
    if (is_bearer || word_is(word, end, "basic")) {
        const char *to = find_bare_end(scan, value, WORD_STOPS);
        bool is_credential =
            to - value >= 6 && !is_plain_word(value, to) && (is_bearer || is_basic_credential(value, to));
        return is_credential ? hide(scan, value, to) : NULL;
    }
    if (!is_one_of(scan, value, "'\""))
        return NULL;
    bool is_sql = word_is(word, end, "password") ||
                  (word_is(word, end, "by") && ends_with(scan->start, word, "identified "));
    return is_sql ? hide_value(scan, KEY_PASSWORD, value, WORD_STOPS) : NULL;
}

static void note_program(ShapeScan *scan, const char *word) {
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
        if (*word == *programs[i].prefix && starts_with(scan, word, programs[i].prefix))
            scan->program = &programs[i];
}

static const char *hide_by_shape(ShapeScan *scan, const char *word, const char *end) {
    if (end - word >= MIN_TOKEN_SIZE && is_token(scan, word, end))
        return hide(scan, word, end);
    if (end == scan->end)
        return NULL;
    switch (*end) {
    case ':':
        return starts_with(scan, end, "://") ? hide_user_info(scan, end + 3) : hide_in_dsn(scan, end + 1);
    case '/':
        /* The path of a Slack webhook is its key. */
        return word_is(word, end, "hooks.slack.com") ? hide(scan, end + 1, find(scan, end, WORD_STOPS))
                                                     : NULL;
    case '\r':
        /* In Redis's protocol, the rest of an AUTH command is the user and the password. */
        return word_is(word, end, "auth") && starts_with(scan, end, "\r\n$")
                   ? hide(scan, end + 2, find(scan, end, ""))
                   : NULL;
    case ' ':
        if (word_is(word, end, "-----begin"))
            return hide_private_key(scan, end);
        note_program(scan, word);
        return hide_after_keyword(scan, word, end);
    case '\0':
        note_program(scan, word);
        return NULL;
    default:
        return NULL;
    }
}

static const char *hide_at_word(ShapeScan *scan, const char *word, const char *end) {
    const char *next = mask_policy.reveal ? NULL : hide_by_shape(scan, word, end);
    if (!next && *word == '-')
        next = hide_flag(scan, word, end);
    if (!next && is_one_of(scan, end, "=: \"'\\]") && !starts_with(scan, end, "://"))
        next = hide_pair(scan, word, end);
    return next ?: end;
}

GString *mask_shapes(const char *text, size_t size, TextKind kind) {
    if (size == 0 || mask_is_off())
        return NULL;
    ShapeScan scan = { text, text + size, kind, text };
    for (const char *at = text; at < scan.end;) {
        const char *word = at;
        while (at < scan.end && is_word_byte[(uint8_t)*at])
            at++;
        at = at > word ? hide_at_word(&scan, word, at) : at + 1;
    }
    return scan.masked ? g_string_append_len(scan.masked, scan.copied, scan.end - scan.copied) : NULL;
}
