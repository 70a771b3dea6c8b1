#include "daemon/lib/import/chrome/reader.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/lib/import/chrome/repair_text.h"

#define READ_SIZE (256 * 1024)
/* An event that is longer is skipped rather than mended. */
#define MAX_MEND_SIZE (256 * 1024)
/* yajl scans an unfinished string anew with each piece, so outside the events, where strings can be huge,
 * pieces grow. */
#define MAX_READ_SIZE (16 << 20)

typedef struct Reader {
    ImportInput *input;
    ImportWriter *writer;
    EventHandler *handler;

    GString *window; /* the text from `base` on, as far as it was read */
    uint64_t base;
    uint64_t at;            /* what comes next */
    uint64_t n_vainly_read; /* by mending that failed */
    Parser *parser;
} Reader;

static uint64_t window_end(const Reader *reader) {
    return reader->base + reader->window->len;
}

static const char *text_at(const Reader *reader, uint64_t offset) {
    return reader->window->str + (offset - reader->base);
}

/* Forgets what lies before `keep`. Returns false at the end. */
static bool read_more(Reader *reader, uint64_t keep, size_t size) {
    GString *window = g_string_erase(reader->window, 0, (gssize)(keep - reader->base));
    size_t held = window->len;
    reader->base = keep;
    size_t n = import_read(reader->input, g_string_set_size(window, held + size)->str + held, size);
    g_string_truncate(window, held + n);
    return n > 0;
}

/* EOF at the end. */
static int peek(Reader *reader) {
    if (reader->at == window_end(reader) && !read_more(reader, reader->at, READ_SIZE))
        return EOF;
    return (unsigned char)*text_at(reader, reader->at);
}

/* Goes on at the next object that follows a comma or starts a line, and has a phase. */
static void seek_event(Reader *reader, uint64_t from) {
    reader->at = MIN(from, window_end(reader));
    bool separated = false;
    for (int c; (c = peek(reader)) != EOF && !(separated && c == '{'); reader->at++)
        separated = c == ',' || c == '\n' || (separated && g_ascii_isspace(c));
    parser_restart(reader->parser, reader->at, true);
}

static void skip_commas(Reader *reader) {
    for (int c; (c = peek(reader)) == ',' || g_ascii_isspace(c);)
        reader->at++;
    parser_restart(reader->parser, reader->at, false);
}

static bool mend(Reader *reader, const ParserStatus *status) {
    /* Each try reads far ahead, which must not make a file of nothing but faults slow. */
    if (status->mark < reader->base || reader->n_vainly_read > 4 * reader->at + 16 * MAX_MEND_SIZE)
        return false;
    if (window_end(reader) - status->mark < MAX_MEND_SIZE)
        read_more(reader, status->mark, 2 * MAX_MEND_SIZE);

    g_autoptr(GString) mended = g_string_new(NULL);
    size_t size = mend_event(text_at(reader, status->mark),
                             MIN(window_end(reader) - status->mark, MAX_MEND_SIZE), mended);
    parser_restart(reader->parser, status->mark, true);
    if (!size || !parser_feed(reader->parser, mended->str, mended->len, status->mark)) {
        reader->n_vainly_read += size ?: MAX_MEND_SIZE;
        return false;
    }
    import_count(reader->writer, "events with a broken string or a bare NaN, repaired", status->mark);
    reader->at = status->mark + size;
    skip_commas(reader);
    return true;
}

static void recover(Reader *reader, ParserStatus status) {
    if (status.place == PLACE_IN_EVENT && mend(reader, &status))
        return;
    if (status.place == PLACE_BETWEEN_EVENTS && status.mark >= reader->base) {
        reader->at = status.mark;
        skip_commas(reader);
        if (peek(reader) == '{' || peek(reader) == ']') {
            import_count(reader->writer, "stray or missing commas between events, repaired", status.mark);
            return;
        }
    }
    reader->handler->first_stray = reader->handler->first_stray ?: status.mark;
    if (!status.probing)
        import_count(reader->writer, "pieces of text that are no valid JSON, skipped", status.mark);
    /* A fault may show only in the next event, as when a quote is missing. */
    uint64_t from = MAX(status.probing ? status.reached : 0, status.mark + 1);
    seek_event(reader,
               MAX(MAX(from, reader->base), status.place == PLACE_BETWEEN_EVENTS ? reader->at + 1 : 0));
}

static bool refill(Reader *reader, size_t *size) {
    ParserStatus status = parser_status(reader->parser);
    bool amid_events = status.place == PLACE_BETWEEN_EVENTS || status.place == PLACE_IN_EVENT;
    bool mendable = amid_events && reader->at - status.mark <= MAX_MEND_SIZE;
    *size = mendable ? READ_SIZE : MIN(2 * *size, MAX_READ_SIZE);
    return read_more(reader, mendable ? MAX(status.mark, reader->base) : reader->at, *size);
}

/* Returns false at a fault outside the list of events. */
static bool feed_all(Reader *reader, const EventHandler *handler) {
    for (size_t size = READ_SIZE;
         !handler->stop && (reader->at < window_end(reader) || refill(reader, &size));) {
        uint64_t from = reader->at;
        reader->at = window_end(reader);
        if (parser_feed(reader->parser, text_at(reader, from), reader->at - from, from))
            continue;
        ParserStatus status = parser_status(reader->parser);
        if (status.place == PLACE_BEFORE_EVENTS || status.place == PLACE_AFTER_EVENTS)
            return false;
        recover(reader, status);
    }
    return true;
}

static bool read_document(Reader *reader, const char *label, const EventHandler *handler, GError **error) {
    read_more(reader, 0, READ_SIZE);
    if (g_str_has_prefix(reader->window->str, "\xff\xfe") ||
        g_str_has_prefix(reader->window->str, "\xfe\xff"))
        return fail(error, "%s is UTF-16 (at byte 0); convert it with `iconv -f UTF-16 -t UTF-8`", label);
    if (g_str_has_prefix(reader->window->str, "\uFEFF"))
        reader->at = strlen("\uFEFF");

    bool fed = feed_all(reader, handler);
    ParserStatus status = parser_status(reader->parser);
    bool complete = fed && parser_finish(reader->parser);
    uint64_t offset = fed ? reader->at : status.reached - (status.reached > 0);
    if (status.place == PLACE_BEFORE_EVENTS) {
        g_autofree char *fault = complete ? NULL : parser_fault(reader->parser);
        return import_refuse(reader->input, offset, fault ?: "the JSON ends with no \"traceEvents\" list",
                             error);
    }
    if (!complete || reader->input->is_damaged)
        import_warn(reader->writer, "%s (at byte %" PRIu64 ")",
                    fed ? "the file is cut off or damaged, and its whole events were kept"
                        : "the text after the events is no valid JSON, and was ignored",
                    offset);
    return true;
}

bool read_trace(ImportInput *input, ImportWriter *writer, EventHandler *handler, GError **error) {
    g_autoptr(GString) window = g_string_new(NULL);
    g_autoptr(Parser) parser = parser_new(handler);
    Reader reader = { input, writer, handler, window, .parser = parser };
    return read_document(&reader, input->label, handler, error);
}
