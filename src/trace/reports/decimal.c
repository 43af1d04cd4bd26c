#include "trace/reports/decimal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const double scales[] = {1, 10, 100, 1000, 10000};

/* Rounds `fraction` times `scale` to a whole number. `fraction` is at least 0 and below 1. */
static double round_fraction(double fraction, double scale, bool ties_up)
{
    double product = fraction * scale, lower = (double)(int)product;
    double excess = product - lower - 0.5;
    if (excess == 0) /* the product was rounded, so it may only look like a tie */
        excess = fma(fraction, scale, -product);
    return lower + (excess > 0 || (excess == 0 && (ties_up || (int)lower % 2 == 1)));
}

static double round_to(double value, int decimals, bool ties_up)
{
    double scale = scales[decimals], whole = floor(fabs(value));
    double digits = round_fraction(fabs(value) - whole, scale, ties_up);
    bool exact = whole * scale < 0x1p52;
    return copysign(exact ? (whole * scale + digits) / scale : whole + digits / scale, value);
}

double na_round(double value, int decimals)
{
    return round_to(value, decimals, true);
}

double na_round_as_printed(double value, int decimals)
{
    return round_to(value, decimals, false);
}

static void put_with_printf(na_output *out, double value, int decimals)
{
    char text[400];
    if (decimals)
        snprintf(text, sizeof text, "%.*f", decimals, value);
    for (int digits = 15; !decimals && digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    char *comma = strchr(text, ',');
    if (comma)
        *comma = '.';
    na_put_text(out, text);
}

void na_put_real(na_output *out, double value, int decimals)
{
    double magnitude = fabs(value), scale = scales[decimals];
    if (!decimals || !(magnitude * scale < 0x1p62)) {
        put_with_printf(out, value, decimals);
        return;
    }
    int64_t whole = (int64_t)magnitude;
    double digits = round_fraction(magnitude - (double)whole, scale, false);
    if (value < 0)
        na_put_char(out, '-');
    na_put_scaled(out, whole * (int64_t)scale + (int64_t)digits, decimals);
}
