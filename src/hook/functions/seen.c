#include "hook/functions/seen.h"

#include "hook/delivery/facts.h"
#include "hook/functions/sites.h"
#include "support/binding.h"
#include "support/vector.h"

/* Strings are gathered under a lock, where Python objects cannot be made. */
typedef struct {
    char *bytes;
    size_t length, capacity;
    bool is_short_of_memory;
} texts;

static void add(texts *all, const char *text)
{
    size_t size = strlen(text) + 1;
    all->is_short_of_memory |= !NA_RESERVE(all->bytes, all->capacity, all->length + size);
    if (!all->is_short_of_memory) {
        memcpy(all->bytes + all->length, text, size);
        all->length += size;
    }
}

static PyObject *into_list(const texts *all)
{
    PyObject *list = all->is_short_of_memory ? PyErr_NoMemory() : PyList_New(0);
    for (size_t at = 0, length; list && at < all->length; at += length + 1) {
        length = strlen(all->bytes + at);
        PyObject *text = PyUnicode_DecodeUTF8(all->bytes + at, (Py_ssize_t)length, "replace");
        na_python_append(&list, text);
    }
    free(all->bytes);
    return list;
}

static void add_calls(na_site *site, void *all)
{
    na_decimal calls = na_decimal_of(site->calls);
    if (site->calls > 0) {
        add(all, site->category->name);
        add(all, calls.digits);
    }
}

PyObject *na_seen_categories(void)
{
    texts all = {0};
    na_hook_lock();
    na_sites_each(add_calls, &all);
    for (const na_category *category = na_newest_category; category; category = category->older) {
        na_decimal calls = na_decimal_of(category->calls);
        add(&all, category->name);
        add(&all, calls.digits);
    }
    na_hook_unlock();
    return into_list(&all);
}

PyObject *na_seen_rules(void)
{
    texts all = {0};
    na_hook_lock();
    for (size_t at = 0; at < na_settings.rule_count; at++)
        add(&all, na_settings.rules[at].has_matched ? na_settings.rules[at].pattern : "");
    na_hook_unlock();
    return into_list(&all);
}

static void add_function(na_site *site, void *all)
{
    if (site->is_nvtxauto || site->kind >= NA_LAYER)
        return;
    add(all, site->module);
    add(all, site->qualname);
}

PyObject *na_seen_functions(void)
{
    texts all = {0};
    na_hook_lock();
    na_sites_each(add_function, &all);
    na_hook_unlock();
    return into_list(&all);
}

static void add_label(bool is_domain, const char *name, void *all)
{
    add(all, is_domain ? "domain" : "category");
    add(all, name);
}

PyObject *na_seen_labels(void)
{
    texts all = {0};
    na_tool_each_label(add_label, &all);
    return into_list(&all);
}
