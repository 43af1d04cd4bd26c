/* decimal.h: rounds a double to a few decimals by its exact value, whatever the locale. */
#ifndef NA_DECIMAL_H
#define NA_DECIMAL_H

#include "trace/model/output.h"

/* Rounds ties away from zero, as nsys does in its statistics. `decimals` is 1 to 4. */
double na_round(double value, int decimals);

/* Rounds ties to even, as nsys does with sizes. */
double na_round_as_printed(double value, int decimals);

/* Writes as printf's %.*f does, with ties to even. `decimals` is 1 to 4, or 0 for as many digits
 * as it takes to read the same number back. */
void na_put_real(na_output *out, double value, int decimals);

#endif
