#include "support/selection.h"

#include "support/patterns.h"

#include <stdlib.h>
#include <string.h>

static bool any_matches(const char *globs, const char *text)
{
    char glob[NA_PATTERN_SIZE];
    for (const char *end; globs && text && (end = strchr(globs, '\n')); globs = end + 1) {
        size_t length = (size_t)(end - globs);
        if (length >= sizeof glob) /* the options refuse these */
            continue;
        memcpy(glob, globs, length);
        glob[length] = '\0';
        if (na_glob_matches(glob, text))
            return true;
    }
    return false;
}

static bool passes(const char *include, const char *exclude, const char *text)
{
    return (!include || !*include || any_matches(include, text)) && !any_matches(exclude, text);
}

bool na_selection_allows(const na_selection *selection, const char *domain, const char *category)
{
    return passes(selection->include_domain, selection->exclude_domain,
                  domain ? domain : NA_DEFAULT_DOMAIN) &&
           passes(selection->include_category, selection->exclude_category, category);
}

static char *copy(const char *globs)
{
    return strdup(globs ? globs : "");
}

bool na_selection_copy(na_selection *to, const na_selection *from)
{
    na_selection_free(to);
    to->include_domain = copy(from->include_domain);
    to->exclude_domain = copy(from->exclude_domain);
    to->include_category = copy(from->include_category);
    to->exclude_category = copy(from->exclude_category);
    if (to->include_domain && to->exclude_domain && to->include_category && to->exclude_category)
        return true;
    na_selection_free(to);
    return false;
}

void na_selection_free(na_selection *selection)
{
    free(selection->include_domain);
    free(selection->exclude_domain);
    free(selection->include_category);
    free(selection->exclude_category);
    *selection = (na_selection){0};
}
