/*
 * A name is split into words at punctuation and capitals, and its last word decides, as it does in English:
 * an "access_token" is a token, while a "token_count" is a count and a "password_file" a file.
 */
#include "daemon/lib/capture/mask/keys.h"

#include "daemon/lib/capture/mask/policy.h"

#define MAX_WORD 40
#define N_RECENT_KEYS 64

typedef struct Word {
    const char *start;
    size_t size;
} Word;

typedef struct KeyRule {
    const char *word;
    size_t size;
    KeyKind kind;
    bool is_suffix;    /* It may end a longer word, as in PGPASSWORD. */
    const char *after; /* If set, the word before must be one of these. */
} KeyRule;

typedef struct RecentKey {
    uint8_t size, kind;
    char name[30];
} RecentKey;

#define WORD(text) text, sizeof(text) - 1

/* The first rule that matches holds. */
static const KeyRule rules[] = {
    { WORD("password"), KEY_PASSWORD, true },
    { WORD("passwords"), KEY_PASSWORD },
    { WORD("passwd"), KEY_PASSWORD, true },
    { WORD("passphrase"), KEY_PASSWORD, true },
    { WORD("passcode"), KEY_PASSWORD },
    { WORD("pwd"), KEY_PASSWORD },
    { WORD("secret"), KEY_PASSWORD, true },
    { WORD("secrets"), KEY_TOKEN },
    { WORD("otp"), KEY_PASSWORD },
    { WORD("cvv"), KEY_PASSWORD },
    { WORD("pass"), KEY_PASSWORD, false,
      " db database user admin root mysql pg postgres redis smtp mail ldap proxy auth default " },
    { WORD("requirepass"), KEY_PASSWORD },
    { WORD("masterauth"), KEY_PASSWORD },
    { WORD("storepass"), KEY_PASSWORD },
    { WORD("keypass"), KEY_PASSWORD },
    { WORD("sshpass"), KEY_PASSWORD },
    { WORD("token"), KEY_PLAIN, false,
      " page next last first eos bos pad unk cancel cancellation continuation per " },
    { WORD("token"), KEY_TOKEN, true },
    { WORD("key"), KEY_TOKEN, false,
      " api access secret private signing encryption master license account auth app subscription session " },
    { WORD("apikey"), KEY_TOKEN, true },
    { WORD("accesskey"), KEY_TOKEN, true },
    { WORD("secretkey"), KEY_TOKEN, true },
    { WORD("privatekey"), KEY_TOKEN, true },
    { WORD("authorization"), KEY_TOKEN },
    { WORD("credential"), KEY_TOKEN },
    { WORD("credentials"), KEY_TOKEN },
    { WORD("cookie"), KEY_TOKEN },
    { WORD("cookies"), KEY_TOKEN },
    { WORD("bearer"), KEY_TOKEN },
    { WORD("jwt"), KEY_TOKEN },
    { WORD("sessionid"), KEY_TOKEN, true },
    { WORD("phpsessid"), KEY_TOKEN },
    { WORD("pass"), KEY_AMBIGUOUS },
    { WORD("pw"), KEY_AMBIGUOUS },
    { WORD("auth"), KEY_AMBIGUOUS },
    { WORD("sig"), KEY_AMBIGUOUS },
    { WORD("signature"), KEY_AMBIGUOUS },
};

/* These words say in what form a value is, so the word before them decides. */
#define FORM_WORDS                                                                                           \
    " value val string str text hash hex base b header confirm confirmation plain raw on entry "
#define VALUE_WORDS " value val result argv args "
#define EMPTY_WORDS " true false yes no on off null none nil "

/* `list` has a space on each side of every word. */
static bool is_listed(Word word, const char *list) {
    if (word.size == 0 || word.size > MAX_WORD)
        return false;
    char spaced[MAX_WORD + 3] = " ";
    for (size_t i = 0; i < word.size; i++) {
        if (!g_ascii_isalpha(word.start[i]))
            return false;
        spaced[i + 1] = g_ascii_tolower(word.start[i]);
    }
    spaced[word.size + 1] = ' ';
    return strstr(list, spaced);
}

/* Returns the last word before `end`, which is empty if there is none. Digits belong to no word. */
static Word word_before(const char *name, const char *end) {
    while (end > name && !g_ascii_isalpha(end[-1]))
        end--;
    const char *start = end;
    while (start > name && g_ascii_islower(start[-1]))
        start--;
    if (start < end)
        start -= start > name && g_ascii_isupper(start[-1]);
    else
        while (start > name && g_ascii_isupper(start[-1]))
            start--;
    return (Word){ start, end - start };
}

static bool rule_matches(const KeyRule *rule, const char *name, Word word) {
    if (rule->is_suffix ? word.size < rule->size : word.size != rule->size)
        return false;
    const char *tail = word.start + word.size - rule->size;
    return (*tail | 0x20) == *rule->word && g_ascii_strncasecmp(tail, rule->word, rule->size) == 0 &&
           (!rule->after || is_listed(word_before(name, word.start), rule->after));
}

/* A flag's dashes, and the '*' and index that the call tracer adds,
 * are no part of the name that users give. */
static bool is_redacted(const char *name, size_t size) {
    g_autofree char *lower = g_ascii_strdown(name, (gssize)size);
    const char *start = lower + strspn(lower, "-*");
    g_autofree char *bare = g_strndup(start, strcspn(start, "["));
    for (guint i = 0; i < mask_policy.redacted_keys->len; i++) {
        g_autofree char *glob = g_ascii_strdown(mask_policy.redacted_keys->pdata[i], -1);
        if (g_pattern_match_simple(glob, lower) || g_pattern_match_simple(glob, bare))
            return true;
    }
    return false;
}

static KeyKind kind_by_rules(const char *name, size_t size) {
    Word last = word_before(name, name + size), word = last;
    while (is_listed(word, FORM_WORDS))
        word = word_before(name, word.start);
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        if (rule_matches(&rules[i], name, word))
            return rules[i].kind;
    return is_listed(last, VALUE_WORDS) ? KEY_VALUE : KEY_PLAIN;
}

KeyKind key_kind(const char *name, size_t size) {
    if (mask_policy.redacted_keys && is_redacted(name, size))
        return KEY_REDACTED;
    /* The shell's PWD is the working directory. */
    if (mask_policy.reveal || (size == 3 && memcmp(name, "PWD", 3) == 0))
        return KEY_PLAIN;

    if (size >= sizeof(((RecentKey *)NULL)->name))
        return kind_by_rules(name, size);

    /* The keys inside a program's texts are few, and come again and again. */
    static _Thread_local RecentKey recent[N_RECENT_KEYS];
    RecentKey *slot =
        &recent[size > 0 ? (size * 31 + (uint8_t)name[0] * 7 + (uint8_t)name[size - 1]) % N_RECENT_KEYS : 0];
    if (slot->size != size || memcmp(slot->name, name, size) != 0) {
        *slot = (RecentKey){ size, kind_by_rules(name, size) };
        memcpy(slot->name, name, size);
    }
    return slot->kind;
}

/* Passwords and keys mix letters with digits, while the names of passes and methods seldom do at length. */
static bool looks_made_up(const char *text, size_t size) {
    bool has_digit = false, has_letter = false;
    for (size_t i = 0; i < size; i++) {
        if (!g_ascii_isgraph(text[i]) || strchr("()<>", text[i]))
            return false;
        has_digit |= g_ascii_isdigit(text[i]);
        has_letter |= g_ascii_isalpha(text[i]);
    }
    return size >= 12 && has_digit && has_letter;
}

static bool is_small_number(const char *text, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (!g_ascii_isdigit(text[i]))
            return false;
    return size < 6;
}

bool key_hides_text(KeyKind kind, const char *text, size_t size) {
    if (kind < KEY_AMBIGUOUS || size == 0 || (size == strlen(MASK) && memcmp(text, MASK, size) == 0))
        return false;
    if (kind == KEY_AMBIGUOUS)
        return looks_made_up(text, size);
    if (kind == KEY_REDACTED)
        return true;
    return !is_listed((Word){ text, size }, EMPTY_WORDS) &&
           !(kind == KEY_TOKEN && is_small_number(text, size));
}

KeyKind key_kind_of_value(const char *text, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (!g_ascii_isalnum(text[i]) && text[i] != '_' && text[i] != '-' && text[i] != '.')
            return KEY_PLAIN;
    KeyKind kind = size > 0 ? key_kind(text, size) : KEY_PLAIN;
    return kind >= KEY_TOKEN ? kind : KEY_PLAIN;
}
