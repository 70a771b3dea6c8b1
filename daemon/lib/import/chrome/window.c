#include "daemon/lib/import/chrome/window.h"

#include "daemon/lib/import/chrome/escapes.h"
#include "daemon/lib/import/chrome/scanner.h"

/* A read of this size stays in the CPU's cache until it is scanned. */
#define READ_SIZE (128 * 1024)
#define MAX_WORD_SIZE 1024
#define MAX_KEPT_SIZE (16 * 1024)

bool window_fill(Window *window, size_t size) {
    size_t held = window->end - window->at;
    if (held >= size || window->is_final)
        return false;
    size_t wanted = MAX(size - held, READ_SIZE);
    memmove(window->text->str, window_text(window, window->at), held);
    char *room = g_string_set_size(window->text, held + wanted + SCAN_PADDING)->str + held;
    size_t n_read = import_read(window->input, room, wanted);
    memset(room + n_read, 0, SCAN_PADDING);

    window->base = window->at;
    window->end += n_read;
    window->is_final = n_read < wanted;
    return n_read > 0;
}

bool window_take(Window *window, char c) {
    bool is_next = window_peek_token(window) == c;
    window->at += is_next;
    return is_next;
}

/* `kept` may be NULL. */
static bool read_string(Window *window, GString *kept) {
    for (window->at++;;) {
        window_fill(window, MAX_WORD_SIZE);
        const char *start = window_text(window, window->at);
        size_t size = *start == '\\' ? escape_size(start) : strcspn(start, "\"\\\n");
        if (size == 0) {
            window->at += *start == '"';
            return *start == '"';
        }
        if (kept && kept->len < MAX_KEPT_SIZE)
            g_string_append_len(kept, start, MIN(size, MAX_KEPT_SIZE));
        window->at += size;
    }
}

static bool read_word(Window *window, GString *kept) {
    window_fill(window, MAX_WORD_SIZE);
    char *start = window_text(window, window->at), *end = scan_word(start);
    if (end && kept)
        g_string_append_len(kept, start, end - start);
    window->at += end ? end - start : 0;
    return end;
}

bool window_read_scalar(Window *window, GString *ret) {
    g_string_truncate(ret, 0);
    bool is_whole = (window_peek_token(window) == '"' ? read_string : read_word)(window, ret);
    g_string_truncate(ret, escapes_decode(ret->str, ret->len, true));
    return is_whole;
}

bool window_skip_value(Window *window) {
    uint64_t depth = 0;
    do {
        int c = window_peek_token(window);
        bool opens = c == '[' || c == '{', closes = c == ']' || c == '}';
        if (opens || (depth > 0 && (closes || c == ',' || c == ':'))) {
            depth += opens - closes;
            window->at++;
        } else if (!(c == '"' ? read_string : read_word)(window, NULL)) {
            return false;
        }
    } while (depth > 0);
    return true;
}
