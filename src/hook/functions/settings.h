/* settings.h: the options of the current trace, and what they decide for a function.
 *
 * They change only while nothing is traced, so the numbers can be read without a lock during a
 * period. The functions need na_hook_lock, except na_settings_parse. */
#ifndef NA_SETTINGS_H
#define NA_SETTINGS_H

#include "hook/functions/identity.h" /* Python.h comes before any system header */

#include "hook/delivery/domains.h"

/* Python passes these numbers in the rules of `configure`. */
typedef enum {
    NA_INCLUDE,
    NA_EXCLUDE,
    NA_COLLAPSE,
    NA_ASSIGN_DOMAIN,
    NA_SHOW_LINES,
    NA_CUE, /* see calls/cues.h. The pattern is an exact qualified name, the domain its module. */
} na_action;

typedef struct {
    na_action action;
    bool has_matched;
    char *pattern, *domain;
    bool names_module; /* see patterns.h */
} na_filter_rule;

typedef struct {
    int linenos, c_functions, own_code, batches, layers;
    bool has_lines;     /* a rule asks for them */
    uint32_t max_depth; /* 0 is no bound, here and in the next two */
    uint64_t min_ticks;
    double budget;
    uint64_t millisecond; /* in ticks; set only if something needs it */
    char *domain;
    na_filter_rule *rules;
    size_t rule_count;
} na_hook_settings;

extern NA_LOCAL na_hook_settings na_settings;

/* The picoseconds that tracing adds, as measured once a period has begun; 0 until then. */
typedef struct {
    _Atomic int64_t call, resumption; /* with a range, but without the tool's own time */
    _Atomic int64_t silent, hidden;   /* as in na_route */
    _Atomic int64_t line;             /* beyond `call`, which readers charge to every range */
} na_call_costs;

extern NA_LOCAL na_call_costs na_costs;

enum {
    NA_MOST_WINDOWS = 64
};

/* The function that each window watches. Windows outlast a change of the settings. */
extern NA_LOCAL char *na_window_patterns[NA_MOST_WINDOWS];
extern NA_LOCAL size_t na_window_count;

typedef struct {
    bool is_shown;
    bool is_excluded; /* by name, rather than by not being included */
    bool has_lines;
    uint8_t cue;   /* the bit of the rule that makes it one */
    uint8_t shows; /* the origins that show beneath it */
    na_domain *domain;
    uint64_t windows; /* a bit for each window that watches it */
} na_verdict;

/* Reads the keywords of `configure`. Returns false with an exception set. */
bool na_settings_parse(PyObject *arguments, PyObject *keywords, na_hook_settings *settings);

/* Takes `settings` over. */
void na_settings_replace(const na_hook_settings *settings);

/* Announces every domain that the settings name. */
void na_settings_announce_domains(void);

na_verdict na_settings_judge(const na_identity *identity);

/* The filters on functions do not apply to a layer. */
na_verdict na_settings_judge_layer(const na_identity *identity);

#endif
