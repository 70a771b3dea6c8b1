#include "ctl/view/top_screen.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "ctl/cli/cli.h"
#include "daemon/lib/capture/wall_clock.h"
#include "ipc/clock.h"

#define TITLE_LINE 2
#define N_FRAME_LINES (TITLE_LINE + 2)
/* The first interval is short, so that a new screen does not stay empty for long. */
#define FIRST_INTERVAL_NS (300 * NS_PER_MS)
#define MAX_SEARCH_SIZE 200
#define ESCAPE 27

typedef struct ScreenCursor {
    int row, first_shown;
} ScreenCursor;

struct Screen {
    Top *top;
    SCREEN *terminal;
    const char *title;
    SnapshotTaker *take_snapshot;
    void *context;
    int64_t roll_at_ns;
    GPtrArray *rows; /* as shown */
    ScreenCursor list, branch;
    const LiveRow *chosen; /* The cursor follows this row. It may be freed, so it is only compared. */
    SpanTree *tree;        /* a copy, while one is open */
    char *tree_title, *message;
    bool is_searching, is_done, has_ended;

    int line, chosen_line; /* while a table is drawn */
};

static attr_t attributes_of(Style style) {
    static const attr_t colourless[] = {
        [STYLE_PLAIN] = A_NORMAL, [STYLE_BOLD] = A_BOLD, [STYLE_DIM] = A_DIM
    };
    return style < G_N_ELEMENTS(colourless) ? colourless[style] : COLOR_PAIR(style);
}

static void choose_colours(void) {
    static const short colours[] = { [STYLE_RED] = COLOR_RED,
                                     [STYLE_GREEN] = COLOR_GREEN,
                                     [STYLE_YELLOW] = COLOR_YELLOW,
                                     [STYLE_CYAN] = COLOR_CYAN };
    if (!*style_on(STYLE_RED) || start_color() == ERR || use_default_colors() == ERR)
        return;
    for (Style style = STYLE_RED; style <= STYLE_CYAN; style++)
        init_pair((short)style, colours[style], -1);
}

/* Stops short of the last column, where a character would wrap. */
static void put(attr_t attributes, const char *text) {
    attrset(attributes);
    for (; *text; text = g_utf8_next_char(text)) {
        wchar_t c = (wchar_t)g_utf8_get_char(text);
        if (getcurx(stdscr) + (int)character_width(c) >= COLS)
            break;
        addnwstr(&c, 1);
    }
}

static void put_line(int line, attr_t attributes, const char *text) {
    g_autofree char *printable = text_printable(text);
    if (move(line, 0) == OK)
        put(attributes, printable);
}

static char *word_at(const char *choices, unsigned position) {
    g_auto(GStrv) words = g_strsplit(choices, "|", -1);
    return g_strdup(words[position]);
}

static void draw_cell(void *context, unsigned n_blanks, Style style, const char *text) {
    Screen *screen = context;
    if (!text) {
        if (screen->line == screen->chosen_line)
            mvchgat(screen->line, 0, -1, A_REVERSE, 0, NULL);
        move(++screen->line, 0);
        return;
    }
    g_autofree char *blanks = g_strnfill(n_blanks, ' '), *sort = word_at(TOP_SORTS, screen->top->sort);
    bool is_sorted_by = screen->line == TITLE_LINE && !screen->tree && g_str_has_prefix(text, sort);
    put(A_NORMAL, blanks);
    put(attributes_of(style) | (is_sorted_by ? A_UNDERLINE : 0), text);
}

static int page_length(void) {
    return MAX(LINES - N_FRAME_LINES, 1);
}

static void draw_table(Screen *screen, const Table *table, ScreenCursor *cursor, int n_rows) {
    cursor->row = MAX(MIN(cursor->row, n_rows - 1), 0);
    cursor->first_shown = MAX(MIN(cursor->first_shown, n_rows - page_length()), 0);
    cursor->first_shown = CLAMP(cursor->first_shown, cursor->row - page_length() + 1, cursor->row);
    screen->line = TITLE_LINE;
    screen->chosen_line = TITLE_LINE + 1 + cursor->row - cursor->first_shown;
    if (LINES > N_FRAME_LINES && move(TITLE_LINE, 0) == OK)
        table_write(table, MAX(COLS - 1, 1), cursor->first_shown, page_length(), draw_cell, screen);
}

static void draw_list(Screen *screen) {
    Top *top = screen->top;
    g_ptr_array_unref(screen->rows);
    screen->rows = top_rows(top);
    guint position;
    if (g_ptr_array_find(screen->rows, screen->chosen, &position))
        screen->list.row = (int)position;

    g_autofree char *grouping = top->stats->grouping == GROUP_BY_KEY
                                    ? g_strdup(top->stats->key.name)
                                    : word_at(TOP_GROUPINGS, top->stats->grouping),
                    *sort = word_at(TOP_SORTS, top->sort);
    g_autofree char *state = g_strdup_printf(
        "by %s, sorted by %s, %s %.1f s%s%s", grouping, sort, top->is_cumulative ? "all" : "last",
        (double)top_length_ns(top) / NS_PER_S, top->search ? ", matching " : "", top->search ?: "");
    put_line(1, A_DIM, state);
    g_autoptr(Table) table = top_table(top, screen->rows);
    if (screen->rows->len > 0)
        draw_table(screen, table, &screen->list, (int)screen->rows->len);
    else
        put_line(TITLE_LINE + 1, A_NORMAL,
                 top->stats->all_ns > 0 && top->stats->rows->len > 0 ? "No name matches."
                                                                     : "Waiting for a span to end...");
}

static void draw_keys(const Screen *screen) {
    static const char *const list_keys[] = { "q", "quit",  "Enter", "worst",    "<>", "sort",
                                             "g", "group", "/",     "filter",   "c",  "all/last",
                                             "r", "reset", "s",     "snapshot", NULL };
    static const char *const tree_keys[] = { "q", "back", "Up/Down", "move", "s", "snapshot", NULL };
    move(LINES - 1, 0);
    for (const char *const *key = screen->tree ? tree_keys : list_keys; *key; key += 2) {
        put(A_BOLD | attributes_of(STYLE_CYAN), key[0]);
        put(A_NORMAL, " ");
        put(A_NORMAL, key[1]);
        put(A_NORMAL, " ");
    }
}

static void draw(Screen *screen) {
    const Top *top = screen->top;
    erase();
    g_autofree char *summary = top_summary(top);
    g_autofree char *headline =
        g_strdup_printf("%s: %s%s", screen->title, summary, screen->has_ended ? " (ended)" : "");
    put_line(0, A_BOLD, headline);
    if (screen->tree) {
        g_autoptr(Table) table = top_tree_table(top, screen->tree);
        put_line(1, A_NORMAL, screen->tree_title);
        draw_table(screen, table, &screen->branch, (int)screen->tree->n_spans);
    } else {
        draw_list(screen);
    }

    g_autofree char *prompt = screen->is_searching ? g_strconcat("Filter: ", top->search, NULL) : NULL;
    if (prompt || screen->message)
        put_line(LINES - 1, A_BOLD, prompt ?: screen->message);
    else
        draw_keys(screen);
    curs_set(screen->is_searching);
    refresh();
}

static void open_tree(Screen *screen) {
    const LiveRow *row = screen->rows->len > 0 ? screen->rows->pdata[screen->list.row] : NULL;
    if (!row || !row->worst) {
        screen->message = g_strdup("No complete span of that name has ended yet");
        return;
    }
    screen->tree = g_memdup2(row->worst, sizeof(SpanTree) + row->worst->n_spans * sizeof(LoggedSpan));
    screen->branch = (ScreenCursor){ 0 };
    g_autoptr(GDateTime) date = wall_clock_date(screen->top->stats->tables, row->worst->spans[0].begin_ns);
    g_autofree char *time = date ? g_date_time_format(date, " at %T.%f") : NULL;
    g_autofree char *rest =
        g_strdup_printf("; %s short spans not shown", format_count(row->worst->n_left_out).text);
    g_free(screen->tree_title);
    screen->tree_title =
        g_strdup_printf("Worst '%s': %s on %s%s%s", row->name, format_duration(row->worst_ns).text,
                        row->worst_thread, time ?: "", row->worst->n_left_out ? rest : "");
}

static void restart(Screen *screen, Grouping grouping) {
    Top *top = screen->top;
    if (screen->has_ended)
        return;
    top_roll(top);
    live_stats_restart(top->stats, grouping);
    screen->list = (ScreenCursor){ 0 };
    screen->chosen = NULL;
    screen->roll_at_ns = monotonic_ns() + MIN(FIRST_INTERVAL_NS, top->interval_ns);
}

static int step_of(int key) {
    const int steps[][2] = { { KEY_DOWN, 1 },
                             { 'j', 1 },
                             { KEY_UP, -1 },
                             { 'k', -1 },
                             { KEY_NPAGE, page_length() },
                             { KEY_PPAGE, -page_length() },
                             { KEY_END, INT_MAX / 2 },
                             { KEY_HOME, -INT_MAX / 2 } };
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++)
        if (steps[i][0] == key)
            return steps[i][1];
    return 0;
}

static bool move_cursor(Screen *screen, int key) {
    int step = step_of(key);
    if (screen->tree) {
        screen->branch.row += step;
    } else if (step != 0 && screen->rows->len > 0) {
        screen->list.row = CLAMP(screen->list.row + step, 0, (int)screen->rows->len - 1);
        screen->chosen = screen->rows->pdata[screen->list.row];
    }
    return step != 0;
}

static void take_list_key(Screen *screen, int key) {
    Top *top = screen->top;
    if (key == '\n')
        open_tree(screen);
    else if (key == '>' || key == KEY_RIGHT)
        top->sort = (top->sort + 1) % N_TOP_SORTS;
    else if (key == '<' || key == KEY_LEFT)
        top->sort = (top->sort + N_TOP_SORTS - 1) % N_TOP_SORTS;
    else if (key == 'g')
        restart(screen, (top->stats->grouping + 1) % (N_GROUPINGS + (top->stats->key.name != NULL)));
    else if (key == 'r')
        restart(screen, top->stats->grouping);
    else if (key == 'c')
        top->is_cumulative = !top->is_cumulative;
    else if (key == ESCAPE || key == '/')
        g_clear_pointer(&top->search, g_free);
    screen->is_searching = key == '/';
    screen->is_done = key == 'q';
}

static void take_search_key(Screen *screen, wint_t key, bool is_character) {
    g_autoptr(GString) text = g_string_new(screen->top->search);
    if (is_character ? key == '\b' || key == 0x7f : key == KEY_BACKSPACE)
        g_string_truncate(text, text->len ? g_utf8_prev_char(text->str + text->len) - text->str : 0);
    else if (is_character && g_unichar_isprint(key) && text->len < MAX_SEARCH_SIZE)
        g_string_append_unichar(text, key);
    g_free(screen->top->search);
    screen->top->search = text->len > 0 && key != ESCAPE ? g_strdup(text->str) : NULL;
    screen->is_searching = key != '\n' && key != ESCAPE;
}

static void take_key(Screen *screen, wint_t key, bool is_character) {
    g_clear_pointer(&screen->message, g_free);
    int code = is_character && key > 0x7f ? 0 : (int)key;
    if (screen->is_searching)
        take_search_key(screen, key, is_character);
    else if (code == 's')
        screen->message = screen->take_snapshot(screen->context);
    else if (!move_cursor(screen, code) && !screen->tree)
        take_list_key(screen, code);
    else if (code == 'q' || code == ESCAPE || code == '\n' || code == KEY_LEFT)
        g_clear_pointer(&screen->tree, g_free);
}

/* Each key acts on the rows as they are drawn, so each is followed by a drawing. */
bool screen_take_keys(Screen *screen) {
    wint_t key;
    for (int kind; !screen->is_done && (kind = get_wch(&key)) != ERR; draw(screen))
        if (kind == OK || key != KEY_RESIZE)
            take_key(screen, key, kind == OK);
    return !screen->is_done;
}

void screen_resize(Screen *screen) {
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
        resizeterm(size.ws_row, size.ws_col);
        clearok(curscr, true);
    }
    draw(screen);
}

int64_t screen_deadline(const Screen *screen) {
    return screen->has_ended ? INT64_MAX : screen->roll_at_ns;
}

void screen_roll(Screen *screen, bool is_last) {
    top_roll(screen->top);
    screen->top->is_cumulative |= is_last;
    screen->has_ended = is_last;
    screen->roll_at_ns = monotonic_ns() + screen->top->interval_ns;
    draw(screen);
}

Screen *screen_open(Top *top, const char *title, SnapshotTaker *take_snapshot, void *context,
                    GError **error) {
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal) {
        fail(error, "the terminal '%s' is unknown; set TERM, or use --once", g_getenv("TERM") ?: "");
        return NULL;
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(25);
    choose_colours();

    Screen *screen = g_new(Screen, 1);
    *screen = (Screen){ top,
                        terminal,
                        title,
                        take_snapshot,
                        context,
                        monotonic_ns() + MIN(FIRST_INTERVAL_NS, top->interval_ns),
                        g_ptr_array_new() };
    draw(screen);
    return screen;
}

void screen_close(Screen *screen) {
    endwin();
    delscreen(screen->terminal);
    g_ptr_array_unref(screen->rows);
    g_free(screen->tree);
    g_free(screen->tree_title);
    g_free(screen->message);
    g_free(screen);
}
