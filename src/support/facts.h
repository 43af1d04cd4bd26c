/* facts.h: the constants of the facts encoding, which docs/formats.md defines. */
#ifndef NA_FACTS_H
#define NA_FACTS_H

#define NA_FACTS_DOMAIN "nvtxauto"
#define NA_FACTS_VERSION "1"

/* The alpha byte of an automatic range's colour tells a call from a resumption. Colour is the
 * one attribute that live ranges, batches and the recorder all carry for free. */
#define NA_ALPHA_CALL 0xFFU
#define NA_ALPHA_RESUMED 0xFEU

#endif
