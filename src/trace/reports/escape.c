#include "trace/reports/escape.h"

#include <stdio.h>

enum {
    LONGEST_SPELLING = 12
};

/* Stores how to show the character at `at` if it is a control character, else an empty string.
 * Returns its length in bytes. */
static size_t spell(const na_cell *cell, size_t at, char *spelling)
{
    const char *text = cell->text + at;
    size_t length;
    uint32_t point = na_code_point(text, cell->length - at, &length);
    const char *named = text[0] == '\n'   ? "\\n"
                        : text[0] == '\r' ? "\\r"
                        : text[0] == '\t' ? "\\t"
                                          : NULL;
    spelling[0] = '\0';
    if (named)
        snprintf(spelling, LONGEST_SPELLING, "%s", named);
    else if (na_is_control(point))
        snprintf(spelling, LONGEST_SPELLING,
                 point < 0x100     ? "\\x%02x"
                 : point < 0x10000 ? "\\u%04x"
                                   : "\\U%08x",
                 point);
    return length;
}

static bool is_printable_ascii(const char *text, size_t length)
{
    const uint64_t ones = 0x0101010101010101U;
    uint64_t seen = 0;
    size_t at = 0;
    for (uint64_t word; at + 8 <= length; at += 8) {
        memcpy(&word, text + at, 8);
        seen |= word | (word - ones * ' ') | (word + ones);
    }
    for (; at < length; at++)
        seen |= (unsigned char)(text[at] | (text[at] - ' ') | (text[at] + 1));
    return (seen & ones * 0x80) == 0;
}

/* Stops before the character that would pass `room`. Stores how many bytes it took. */
static size_t put_fitting(na_output *out, const na_cell *cell, size_t room, size_t *taken)
{
    *taken = cell->length < room ? cell->length : room;
    if (is_printable_ascii(cell->text, *taken)) {
        if (out)
            na_put(out, cell->text, *taken);
        return *taken;
    }
    size_t width = 0;
    for (*taken = 0; *taken < cell->length;) {
        char spelling[LONGEST_SPELLING];
        size_t length = spell(cell, *taken, spelling);
        size_t added = spelling[0] ? strlen(spelling) : 1;
        if (added > room - width)
            break;
        if (out)
            na_put(out, spelling[0] ? spelling : cell->text + *taken, spelling[0] ? added : length);
        width += added;
        *taken += length;
    }
    return width;
}

size_t na_put_visible(na_output *out, const na_cell *cell, size_t widest)
{
    size_t taken, width = put_fitting(NULL, cell, widest, &taken);
    if (taken == cell->length)
        return out ? put_fitting(out, cell, widest, &taken) : width;
    width = put_fitting(out, cell, widest - 1, &taken);
    if (out)
        na_put_text(out, "\u2026");
    return width + 1;
}

static void put_special(na_output *out, const na_cell *cell, bool tabs, bool terminal)
{
    for (size_t at = 0, length; at < cell->length; at += length) {
        char spelling[LONGEST_SPELLING], first = cell->text[at];
        length = spell(cell, at, spelling);
        if (tabs && (first == '\t' || first == '\n' || first == '\r'))
            na_put_char(out, ' ');
        else if (terminal && spelling[0])
            na_put_text(out, spelling);
        else if (!tabs && first == '"')
            na_put_text(out, "\"\"");
        else
            na_put(out, cell->text + at, length);
    }
}

void na_put_separated(na_output *out, const na_cell *cell, bool tabs, bool terminal)
{
    size_t plain = strcspn(cell->text, tabs ? "\t\n\r" : ",\"\n\r");
    bool quoted = !tabs && plain < cell->length;
    if (quoted)
        na_put_char(out, '"');
    char first = cell->text[0];
    if ((first == '=' || first == '+' || first == '-' || first == '@' || first == '\t' ||
         first == '\r') &&
        !cell->is_indented)
        na_put_char(out, '\'');
    if (terminal || (plain < cell->length && (tabs || strchr(cell->text + plain, '"'))))
        put_special(out, cell, tabs, terminal);
    else
        na_put(out, cell->text, cell->length);
    if (quoted)
        na_put_char(out, '"');
}
