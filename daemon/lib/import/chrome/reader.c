#include "daemon/lib/import/chrome/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <zlib.h>

#include "daemon/lib/capture/capture.h"
#include "daemon/lib/import/chrome/repair_text.h"

#define READ_SIZE (256 * 1024)
/* An event that is longer is skipped rather than mended. */
#define MAX_MEND_SIZE (256 * 1024)
/* yajl scans an unfinished string anew with each piece, so outside the events, where strings can be huge,
 * pieces grow. */
#define MAX_READ_SIZE (16 << 20)

typedef struct Reader {
    gzFile file;
    uint64_t file_size;
    int error_number;
    bool damaged; /* the gzip stream */

    GString *window; /* the text from `base` on, as far as it was read */
    uint64_t base;
    uint64_t at;            /* what comes next */
    uint64_t n_vainly_read; /* by mending that failed */
    Parser *parser;
    Repairs *repairs;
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
    int n = gzread(reader->file, g_string_set_size(window, held + size)->str + held, size), fault;
    g_string_truncate(window, held + MAX(n, 0));

    gzerror(reader->file, &fault);
    if (fault == Z_ERRNO)
        reader->error_number = reader->error_number ?: errno;
    reader->damaged |= fault != Z_OK;
    capture_progress("importing", (double)gzoffset(reader->file) / (double)MAX(reader->file_size, 1));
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
    repairs_count(reader->repairs, REPAIR_TEXT, status->mark);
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
            repairs_count(reader->repairs, REPAIR_COMMA, status.mark);
            return;
        }
    }
    if (!status.probing)
        repairs_count(reader->repairs, REPAIR_BROKEN, status.mark);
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

static bool refuse(const char *label, uint64_t offset, const char *cause, GError **error) {
    return fail(error, "%s is not a trace: at byte %" PRIu64 ", %s; expected a .traced file or Chrome JSON",
                label, offset, cause);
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
    if (reader->error_number)
        return fail_errno(error, reader->error_number, "cannot read %s", label);
    if (status.place == PLACE_BEFORE_EVENTS) {
        g_autofree char *fault = complete ? NULL : parser_fault(reader->parser);
        return refuse(label, offset, reader->damaged ? "the gzip data is damaged" : fault ?: "the JSON ends with no \"traceEvents\" list", error);
    }
    if (!complete || reader->damaged)
        repairs_count(reader->repairs, fed ? REPAIR_CUT_OFF : REPAIR_TAIL, offset);
    return true;
}

bool read_trace(int fd, const char *label, EventHandler *handler, Repairs *repairs, GError **error) {
    struct stat status;
    gzFile file = fstat(fd, &status) == 0 ? gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r") : NULL;
    if (!file)
        return fail_errno(error, errno, "cannot read %s", label);
    gzbuffer(file, READ_SIZE / 4);

    g_autoptr(GString) window = g_string_new(NULL);
    g_autoptr(Parser) parser = parser_new(handler);
    Reader reader = { file, status.st_size, .window = window, .parser = parser, .repairs = repairs };
    bool ok = read_document(&reader, label, handler, error);
    gzclose(file);
    return ok;
}
