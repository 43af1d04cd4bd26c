/* escape.h: writes a text cell so that it stays text where it goes. */
#ifndef NA_ESCAPE_H
#define NA_ESCAPE_H

#include "trace/reports/table.h"

/* For a terminal: control characters are spelled as in Python, such as \n and \x1b. Text of more
 * than `widest` characters is cut, and ends in an ellipsis. `out` may be NULL. Returns the width.
 */
size_t na_put_visible(na_output *out, const na_cell *cell, size_t widest);

/* For CSV, or for TSV, where tabs and line breaks become spaces. Text that a spreadsheet would take
 * for a formula gets an apostrophe. */
void na_put_separated(na_output *out, const na_cell *cell, bool tabs, bool terminal);

#endif
