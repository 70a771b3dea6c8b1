/*
 * The scanner does the least of a preprocessor's work: it drops comments and directives, and leaves out the
 * branches of the few conditions whose value it knows. The second half of the file evaluates the constant
 * expressions that give enumerators their values.
 */
#include "ctl/record/calls/tokens.h"

#include <string.h>

#ifdef __x86_64__
#define THIS_MACHINE "__x86_64__"
#define OTHER_MACHINE "__aarch64__"
#else
#define THIS_MACHINE "__aarch64__"
#define OTHER_MACHINE "__x86_64__"
#endif

/* So much of a line is enough to tell a directive from a comment. */
#define MAX_DIRECTIVE_START 256

typedef struct Tokenizer {
    const char *at;
    unsigned line;
    unsigned depth;      /* of #if */
    unsigned skip_depth; /* of the branch that is being left out, or 0 */
    uint64_t taken;      /* bit n is set if a branch at depth n is known to be taken */
} Tokenizer;

static void advance_to(Tokenizer *scanner, const char *end) {
    for (; scanner->at < end; scanner->at++)
        scanner->line += *scanner->at == '\n';
}

static bool skip_comment(Tokenizer *scanner) {
    const char *at = scanner->at;
    if (at[0] != '/' || (at[1] != '/' && at[1] != '*'))
        return false;
    const char *end = strstr(at + 2, at[1] == '/' ? "\n" : "*/");
    advance_to(scanner, end ? end + (at[1] == '*') * strlen("*/") : at + strlen(at));
    return true;
}

static const char *token_end(const char *at) {
    if (*at == '"' || *at == '\'') {
        char quote = *at++;
        while (*at && *at != quote && *at != '\n')
            at += at[0] == '\\' && at[1] ? 2 : 1;
        return at + (*at == quote);
    }
    const char *end = at;
    while (g_ascii_isalnum(*end) || *end == '_' || (unsigned char)*end >= 0x80)
        end++;
    if (end > at)
        return end;
    if (strncmp(at, "...", 3) == 0)
        return at + 3;
    return at + (strchr("<>:", at[0]) && at[1] == at[0] ? 2 : 1);
}

/* Returns the rest of a preprocessor line, with one space between its words and no parentheses. */
static char *read_directive(Tokenizer *scanner) {
    GString *words = g_string_new(NULL);
    for (scanner->at++; *scanner->at && *scanner->at != '\n';) {
        const char *at = scanner->at, *end = token_end(at);
        if (skip_comment(scanner))
            continue;
        if (*at == '#' && !g_str_has_prefix(words->str, "define"))
            end = strchrnul(at, '\n');
        else if (*at == '\\' && at[1 + strspn(at + 1, " \t\r")] == '\n')
            end = strchr(at, '\n') + 1;
        else if (!g_ascii_isspace(*at) && !strchr("()", *at))
            g_string_append_len(words->len ? g_string_append_c(words, ' ') : words, at, end - at);
        advance_to(scanner, end);
    }
    return g_string_free(words, false);
}

/*
 * A '#' starts a comment to the end of its line, unless the line is a directive as C has them. The difference
 * matters because a directive can open a condition or a C comment, or go on in the next line.
 */
static bool at_directive(const char *text, const char *at) {
    static const char pattern[] =
        "#\\h*(?:(?:ifn?def|elifn?def|undef)\\h+\\w+\\h*(?:$|/[/*]|#)"
        "|(?:else|endif)\\h*[A-Z_\\d]*\\h*(?:$|/[/*]|#)"
        "|include(?:_next)?\\h*[<\"]"
        /* Two words in a row are prose, and so is a lone word in lower case. */
        "|(?:el)?if\\b(?![^/#\\n]*\\b(?!defined\\b)\\w+[,.:;]?\\h+\\w)(?!\\h*[a-z]*[.:?]*\\h*$))"
        "|#(?:define|pragma|error|warning)\\b|#\\h+define\\h+(?:[a-z]*[A-Z_\\d]|\\w+\\()";
    static GRegex *directive;
    if (!directive)
        directive = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_ANCHORED, 0, NULL);

    const char *start = at;
    while (start > text && (start[-1] == ' ' || start[-1] == '\t'))
        start--;
    return (start == text || start[-1] == '\n') &&
           g_regex_match_full(directive, at, MIN(strchrnul(at, '\n') - at, MAX_DIRECTIVE_START), 0, 0, NULL,
                              NULL);
}

/* Macros are not followed, so of most conditions both branches are read. */
static void apply_directive(Tokenizer *scanner, const char *directive) {
    static const char *const true_conditions[] = { "ifdef " THIS_MACHINE, "if defined " THIS_MACHINE, "if 1",
                                                   NULL };
    static const char *const false_conditions[] = {
        "ifdef " OTHER_MACHINE, "if defined " OTHER_MACHINE, "if 0",
        "ifdef __cplusplus",    "if defined __cplusplus",    NULL,
    };
    scanner->depth += g_str_has_prefix(directive, "if");
    uint64_t bit = UINT64_C(1) << scanner->depth % 64;
    if (g_str_has_prefix(directive, "if")) {
        scanner->taken =
            g_strv_contains(true_conditions, directive) ? scanner->taken | bit : scanner->taken & ~bit;
        if (!scanner->skip_depth && g_strv_contains(false_conditions, directive))
            scanner->skip_depth = scanner->depth;
    } else if (g_str_has_prefix(directive, "el")) {
        if (!scanner->skip_depth || scanner->skip_depth == scanner->depth)
            scanner->skip_depth = scanner->taken & bit ? scanner->depth : 0;
    } else if (g_str_has_prefix(directive, "endif") && scanner->depth > 0) {
        if (scanner->skip_depth == scanner->depth--)
            scanner->skip_depth = 0;
    }
}

/* Moves into a pair of brackets, and returns the position after the closing bracket. */
static const Token *enter_brackets(Cursor *cursor) {
    Cursor end = { cursor->at++ };
    cursor_skip(&end);
    return end.at;
}

static void drop_qualifiers(GArray *tokens) {
    static const char *const alone[] = {
        "extern",        "static",    "inline",    "__inline",   "__inline__",
        "register",      "volatile",  "restrict",  "__restrict", "__restrict__",
        "__extension__", "_Noreturn", "_Nullable", "_Nonnull",   NULL,
    };
    static const char *const with_arguments[] = {
        "__attribute__", "__attribute",    "__asm__",  "__asm", "asm",
        "__declspec",    "_Static_assert", "_Alignas", NULL,
    };
    /* These wrap a list of parameters, for compilers older than prototypes: int f OF((int a)); */
    static const char *const wrappers[] = { "OF", "__P", "Z_ARG", NULL };
    const Token *wrapper_end = (Token *)tokens->data;
    guint n_kept = 0;
    for (Cursor cursor = { (Token *)tokens->data }; !cursor_at_end(&cursor);) {
        Token token = *cursor.at++;
        bool is_word = token_is_word(&token);
        if (is_word && g_strv_contains(with_arguments, token.text) && token_is(cursor.at, "("))
            cursor_skip(&cursor);
        else if (is_word && cursor.at > wrapper_end && g_strv_contains(wrappers, token.text) &&
                 token_is(cursor.at, "("))
            wrapper_end = enter_brackets(&cursor);
        else if (cursor.at != wrapper_end && !(is_word && g_strv_contains(alone, token.text)))
            g_array_index(tokens, Token, n_kept++) = token;
    }
    g_array_remove_range(tokens, n_kept, tokens->len - 1 - n_kept);
}

GArray *tokens_read(Prototypes *set, const char *text, size_t size) {
    g_autofree char *copy = g_strndup(text, size);
    g_autoptr(GString) word = g_string_new(NULL);
    GArray *tokens = g_array_new(false, false, sizeof(Token));
    for (Tokenizer scanner = { copy, 1 }; *scanner.at;) {
        const char *end = token_end(scanner.at);
        if (*scanner.at == '#' && !at_directive(copy, scanner.at)) {
            scanner.at = strchrnul(scanner.at, '\n');
        } else if (*scanner.at == '#') {
            g_autofree char *directive = read_directive(&scanner);
            apply_directive(&scanner, directive);
        } else if (!skip_comment(&scanner)) {
            g_string_append_len(g_string_truncate(word, 0), scanner.at, end - scanner.at);
            if (!g_ascii_isspace(*scanner.at) && !scanner.skip_depth)
                g_array_append_vals(tokens, &(Token){ prototypes_text(set, word->str), scanner.line }, 1);
            advance_to(&scanner, end);
        }
    }
    unsigned last_line = tokens->len ? g_array_index(tokens, Token, tokens->len - 1).line : 1;
    g_array_append_vals(tokens, &(Token){ "", last_line }, 1);
    drop_qualifiers(tokens);
    return tokens;
}

bool cursor_take(Cursor *cursor, const char *text) {
    bool found = token_is(cursor->at, text);
    cursor->at += found;
    return found;
}

void cursor_skip(Cursor *cursor) {
    for (long depth = 0; !cursor_at_end(cursor);) {
        char first = cursor->at++->text[0];
        depth += (strchr("([{", first) != NULL) - (strchr(")]}", first) != NULL);
        if (depth <= 0)
            break;
    }
}

static bool evaluate(Cursor *cursor, const Prototypes *set, int precedence, int nesting, uint64_t *ret);

static bool evaluate_operand(Cursor *cursor, const Prototypes *set, int nesting, uint64_t *ret) {
    if (nesting > TOKENS_MAX_NESTING || cursor_at_end(cursor))
        return false;
    const char *text = cursor->at++->text;
    if (strchr("-~+", text[0])) {
        if (!evaluate_operand(cursor, set, nesting + 1, ret))
            return false;
        if (text[0] != '+')
            *ret = text[0] == '-' ? -*ret : ~*ret;
        return true;
    }
    if (text[0] == '(')
        return evaluate(cursor, set, 0, nesting + 1, ret) && cursor_take(cursor, ")");

    const uint64_t *known = g_hash_table_lookup(set->constants, text);
    char *suffix = NULL;
    if (text[0] == '\'' && strlen(text) == 3)
        *ret = (unsigned char)text[1];
    else
        *ret = known ? *known : g_ascii_strtoull(text, &suffix, 0);
    return !suffix || (suffix > text && suffix[strspn(suffix, "uUlL")] == '\0');
}

static int precedence_of(const Token *token) {
    static const char *const operators[] = { "|", "^", "&", "<<", ">>", "+", "-", "*" };
    static const int precedences[] = { 1, 2, 3, 4, 4, 5, 5, 6 };
    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++)
        if (token_is(token, operators[i]))
            return precedences[i];
    return 0;
}

static uint64_t apply(char operation, uint64_t left, uint64_t right) {
    // clang-format off
    switch (operation) {
    case '|': return left | right;
    case '^': return left ^ right;
    case '&': return left & right;
    case '<': return left << right % 64;
    case '>': return (int64_t)left >> right % 64;
    case '+': return left + right;
    case '-': return left - right;
    default: return left * right;
    }
    // clang-format on
}

static bool evaluate(Cursor *cursor, const Prototypes *set, int precedence, int nesting, uint64_t *ret) {
    if (!evaluate_operand(cursor, set, nesting, ret))
        return false;
    while (precedence_of(cursor->at) > precedence) {
        const Token *operation = cursor->at++;
        uint64_t right;
        if (!evaluate(cursor, set, precedence_of(operation), nesting, &right))
            return false;
        *ret = apply(operation->text[0], *ret, right);
    }
    return true;
}

bool cursor_evaluate(Cursor *cursor, const Prototypes *set, int64_t *ret) {
    return evaluate(cursor, set, 0, 0, (uint64_t *)ret);
}
