#include "hook/functions/settings.h"

#include "hook/functions/patterns.h"
#include "support/os/clock.h"

na_hook_settings na_settings;
na_call_costs na_costs;
char *na_window_patterns[NA_MOST_WINDOWS];
size_t na_window_count;

static void free_settings(const na_hook_settings *settings)
{
    for (size_t at = 0; at < settings->rule_count; at++) {
        free(settings->rules[at].pattern);
        free(settings->rules[at].domain);
    }
    free(settings->rules);
    free(settings->domain);
}

static bool parse_rules(PyObject *rules, na_hook_settings *settings)
{
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(rules); at++) {
        int action;
        const char *pattern, *domain;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(rules, at), "iss", &action, &pattern, &domain))
            return false;
        na_filter_rule *rule = &settings->rules[settings->rule_count++];
        *rule = (na_filter_rule){(na_action)action, false, strdup(pattern), strdup(domain),
                                 na_pattern_names_module(pattern)};
        settings->has_lines |= action == NA_SHOW_LINES;
        if (!rule->pattern || !rule->domain)
            return false;
    }
    return true;
}

bool na_settings_parse(PyObject *arguments, PyObject *keywords, na_hook_settings *settings)
{
    static char *names[] = {"rules",     "domain", "linenos", "c_functions", "own_code", "batches",
                            "max_depth", "min_ns", "budget",  "layers",      NULL};
    PyObject *rules;
    const char *domain;
    double min_ns;
    *settings = (na_hook_settings){0};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!sppppIddp", names, &PyTuple_Type,
                                     &rules, &domain, &settings->linenos, &settings->c_functions,
                                     &settings->own_code, &settings->batches, &settings->max_depth,
                                     &min_ns, &settings->budget, &settings->layers))
        return false;
    /* Measuring the clock can take a millisecond, which a plain start should not wait for. */
    if (settings->batches || min_ns > 0 || settings->budget > 0) {
        double rate = na_clock_ticks_per_ns();
        settings->min_ticks = min_ns * rate < 0x1p63 ? (uint64_t)(min_ns * rate) : UINT64_MAX;
        settings->millisecond = (uint64_t)(1e6 * rate);
    }
    settings->domain = strdup(domain);
    settings->rules = calloc((size_t)PyTuple_GET_SIZE(rules) + 1, sizeof *settings->rules);
    if (settings->domain && settings->rules && parse_rules(rules, settings))
        return true;
    free_settings(settings);
    if (!PyErr_Occurred())
        PyErr_NoMemory();
    return false;
}

void na_settings_replace(const na_hook_settings *settings)
{
    free_settings(&na_settings);
    na_settings = *settings;
}

/* Past the limit on domains, ranges go to the first one rather than nowhere. */
static na_domain *domain_named(const char *name)
{
    na_domain *domain = na_domain_named(name);
    return domain || !na_domains[0].name ? domain : &na_domains[0];
}

static void announce_domain(const char *name)
{
    na_domain *domain = domain_named(name);
    if (domain)
        na_domains_announce(domain, NULL);
}

void na_settings_announce_domains(void)
{
    announce_domain(na_settings.domain);
    for (size_t at = 0; at < na_settings.rule_count; at++)
        if (na_settings.rules[at].action == NA_ASSIGN_DOMAIN)
            announce_domain(na_settings.rules[at].domain);
}

/* What libraries do for nvtxauto is not the program's work either. A function of ours that only
 * calls the program's says so by having `call_through` in its name. */
static uint8_t shown_beneath_nvtxauto(const na_identity *identity)
{
    if (strstr(identity->qualname, "call_through"))
        return NA_ANY_ORIGIN;
    return identity->is_launcher ? NA_BENEATH_LAUNCHER : NA_OWN;
}

static uint64_t windows_of(const na_identity *identity)
{
    uint64_t matching = 0;
    if (identity->kind > NA_COROUTINE)
        return 0;
    for (size_t index = 0; index < na_window_count; index++)
        if (na_pattern_names_function(na_window_patterns[index], identity))
            matching |= UINT64_C(1) << index;
    return matching;
}

na_verdict na_settings_judge(const na_identity *identity)
{
    if (identity->is_nvtxauto)
        return (na_verdict){.is_excluded = true, .shows = shown_beneath_nvtxauto(identity)};

    bool has_includes = false, matched[NA_CUE] = {false};
    unsigned cues = 0, next_cue = 1;
    bool has_source = identity->kind <= NA_COROUTINE && !identity->is_compiled;
    const char *domain = na_settings.domain;
    for (size_t at = 0; at < na_settings.rule_count; at++) {
        na_filter_rule *rule = &na_settings.rules[at];
        has_includes |= rule->action == NA_INCLUDE;
        if (rule->action == NA_CUE) {
            if (!strcmp(rule->pattern, identity->qualname) &&
                !strcmp(rule->domain, identity->module))
                cues |= next_cue;
            next_cue <<= 1;
            continue;
        }
        if ((rule->action == NA_SHOW_LINES && !has_source) ||
            !na_pattern_matches(rule->pattern, &rule->names_module, identity))
            continue;
        if (rule->action == NA_ASSIGN_DOMAIN && !matched[NA_ASSIGN_DOMAIN])
            domain = rule->domain;
        rule->has_matched = matched[rule->action] = true;
    }

    na_verdict verdict = {.shows = NA_ANY_ORIGIN, .domain = domain ? domain_named(domain) : NULL};
    verdict.windows = windows_of(identity);
    verdict.cue = (uint8_t)cues;
    verdict.is_excluded =
        !verdict.domain || !na_tool_allows(domain, identity->category) || matched[NA_EXCLUDE];
    verdict.is_shown = !verdict.is_excluded && (matched[NA_INCLUDE] || !has_includes) &&
                       identity->role != NA_SERVES_MODULE_CALL;
    verdict.has_lines = verdict.is_shown && matched[NA_SHOW_LINES];
    if (matched[NA_COLLAPSE])
        verdict.shows = 0;
    else if (verdict.is_shown && na_settings.own_code && identity->origin != NA_OWN)
        verdict.shows = NA_OWN;
    return verdict;
}

na_verdict na_settings_judge_layer(const na_identity *identity)
{
    na_verdict verdict = {.shows = na_settings.own_code ? NA_OWN : NA_ANY_ORIGIN};
    verdict.domain = na_settings.domain ? domain_named(na_settings.domain) : NULL;
    verdict.is_shown = verdict.domain && na_tool_allows(na_settings.domain, identity->category);
    return verdict;
}
