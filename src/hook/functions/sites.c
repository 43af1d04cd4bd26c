#include "hook/functions/sites.h"

#include "hook/delivery/facts.h"
#include "support/facts.h"
#include "support/paths.h"

enum {
    BLOCK_SITES = 256
};

typedef struct block {
    struct block *older;
    size_t used;
    na_site sites[BLOCK_SITES];
} block;

_Atomic(na_site *) na_site_buckets[1 << NA_BUCKET_BITS];

static block *newest_block;
static na_site *free_sites;

static na_site *take_site(void)
{
    na_site *site = free_sites;
    if (site) {
        free_sites = site->next;
        return site;
    }
    if (!newest_block || newest_block->used == BLOCK_SITES) {
        block *added = calloc(1, sizeof *added);
        if (!added)
            return NULL;
        added->older = newest_block;
        newest_block = added;
    }
    return &newest_block->sites[newest_block->used++];
}

static void release(na_site *site, void *unused)
{
    (void)unused;
    _Atomic(na_site *) *link = na_site_bucket(site->key);
    while (*link != site)
        link = &(*link)->next;
    *link = site->next;
    site->key = NULL;
    site->category->calls += site->calls;
    free(site->name);
    /* Another thread may have found the site already, and be waiting for the lock. */
    site->module = site->qualname = site->file = site->text = site->name = "";
    site->next = free_sites;
    free_sites = site;
}

/* The function's path, with more of its folders if another file has had that path in this process.
 * Only hashes are kept: 16 bytes and their slack for each file. */
static const char *path_of_its_own(const na_identity *identity)
{
    static na_map files_by_path;
    const char *path = identity->path, *file = identity->file;
    char same[sizeof identity->file];
    uint64_t own = na_hash_bytes(na_path_comparable(file, same, sizeof same), strlen(file)) | 1;
    while (path > file + (file[0] == '/')) {
        uint64_t key = na_hash_bytes(path, strlen(path)), first = na_map_get(&files_by_path, key);
        if (!first)
            na_map_put(&files_by_path, key, own);
        if (!first || first == own)
            break;
        for (path--; path > file && path[-1] != '/';)
            path--;
    }
    return path;
}

/* Returns the range's name, followed by the module, the qualified name, the file and the text. */
static char *copy_texts(const na_identity *identity)
{
    size_t file_length = strlen(identity->file);
    char *texts =
        malloc(strlen(identity->label) + strlen(identity->module) + strlen(identity->qualname) +
               strlen(identity->text) + 2 * file_length + sizeof(na_decimal) + 8);
    if (!texts)
        return NULL;
    char *out = texts;
    if (identity->kind == NA_LINE || (na_settings.linenos && identity->kind <= NA_COROUTINE)) {
        na_decimal line = na_decimal_of(identity->line > 0 ? (uint64_t)identity->line : 0);
        out = stpcpy(stpcpy(stpcpy(out, path_of_its_own(identity)), ":"), line.digits);
        if (identity->kind != NA_LINE)
            out = stpcpy(stpcpy(stpcpy(out, "("), identity->label), ")");
    } else {
        out = stpcpy(out, identity->label);
    }
    out = stpcpy(stpcpy(out + 1, identity->module) + 1, identity->qualname);
    stpcpy(stpcpy(out + 1, identity->file) + 1, identity->text);
    return texts;
}

/* True for the top level of a module with which the program may begin: the script, or with `-m`
 * also the packages that are imported before it. */
static bool may_begin_program(const na_identity *identity)
{
    return !identity->is_nvtxauto && identity->origin != NA_STDLIB &&
           !strcmp(identity->qualname, "<module>") &&
           (identity->file[0] != '<' || !strcmp(identity->module, "__main__"));
}

static uint64_t hash_of_texts(const na_site *site)
{
    return na_hash_bytes(site->name, (size_t)(site->text - site->name));
}

static void decide(na_site *site, const na_identity *identity)
{
    na_verdict verdict = na_settings_judge(identity);
    site->is_program = may_begin_program(identity);
    bool needs_frame =
        verdict.shows != NA_ANY_ORIGIN || site->is_program || identity->role == NA_CALLS_MODULE;
    site->route = verdict.is_shown ? NA_UNANNOUNCED : needs_frame ? NA_SILENT : NA_HIDDEN;
    site->origin = identity->origin;
    site->shows = verdict.shows;
    site->kind = (uint8_t)identity->kind;
    site->domain = verdict.domain ? verdict.domain->index : 0;
    site->is_excluded = verdict.is_excluded;
    site->is_nvtxauto = identity->is_nvtxauto;
    site->windows = verdict.windows;
    site->cue = verdict.cue;
    site->is_compiled = identity->is_compiled;
    site->role = (uint8_t)identity->role;
    site->first_line_key = verdict.has_lines ? hash_of_texts(site) | 1 : 0;
    na_site_choose_path(site);
}

/* Its frame has the key of the function's, whose exit it must tell the windows of. */
static void decide_part(na_site *site, const na_identity *identity, const na_site *function)
{
    na_verdict verdict = {true, .shows = function->shows, .domain = &na_domains[function->domain]};
    if (identity->kind == NA_LAYER)
        verdict = na_settings_judge_layer(identity);
    site->route = verdict.is_shown ? NA_UNANNOUNCED : NA_SILENT;
    site->origin = identity->origin;
    site->shows = function->shows ? verdict.shows : 0;
    site->kind = (uint8_t)identity->kind;
    site->domain = verdict.domain ? verdict.domain->index : 0;
    site->windows = function->windows;
    site->cue = function->cue;
    site->is_program = site->is_excluded = site->is_nvtxauto = site->is_compiled = false;
    site->role = NA_NO_ROLE;
    site->first_line_key = 0;
    na_site_choose_path(site);
}

void na_site_choose_path(na_site *site)
{
    site->is_quick = site->route != NA_HIDDEN && !site->is_compiled && !na_site_is_watched(site) &&
                     !na_settings.max_depth && (site->route != NA_SILENT || !site->is_program) &&
                     !na_settings.min_ticks && na_settings.budget == 0 &&
                     site->role != NA_CALLS_MODULE && !site->first_line_key &&
                     site->kind != NA_LINE;
    site->enters_quickly =
        site->is_quick && site->kind != NA_COROUTINE && site->kind != NA_TRANSIENT_C_FUNCTION;
}

static na_site *add(const void *key, uint64_t signature, const na_identity *identity,
                    const na_site *function)
{
    na_category *category = na_category_named(identity->category);
    char *texts = category ? copy_texts(identity) : NULL;
    na_site *site = texts ? take_site() : NULL;
    if (!site) {
        free(texts);
        return NULL;
    }
    site->name = texts;
    site->module = strchr(site->name, '\0') + 1;
    site->qualname = strchr(site->module, '\0') + 1;
    site->file = strchr(site->qualname, '\0') + 1;
    site->text = strchr(site->file, '\0') + 1;
    site->line = identity->line;
    site->category = category;
    NA_POKE(site->signature, signature);
    NA_POKE(site->calls, 0);
    NA_POKE(site->short_streak, 0);
    memset(&site->budget, 0, sizeof site->budget);
    NA_POKE(site->lines_period, 0);
    if (function)
        decide_part(site, identity, function);
    else
        decide(site, identity);

    _Atomic(na_site *) *bucket = na_site_bucket(key);
    site->next = *bucket;
    site->key = key;
    *bucket = site;
    return site;
}

na_site *na_site_add(const void *key, uint64_t signature, const na_identity *identity)
{
    na_hook_lock();
    na_site *site = na_site_find(key);
    if (site && site->signature != signature) {
        release(site, NULL);
        site = NULL;
    }
    if (!site)
        site = add(key, signature, identity, NULL);
    na_hook_unlock();
    return site;
}

na_site *na_site_add_part(const void *key, const na_identity *identity, const na_site *function)
{
    na_hook_lock();
    na_site *site = na_site_find(key);
    /* Another thread may have cleared the table since the caller found the function. */
    bool is_wanted = identity->kind == NA_LAYER
                         ? function->role == NA_CALLS_MODULE
                         : key == na_site_key_of_line(function, identity->line);
    if (!site && function->key && is_wanted)
        site = add(key, 0, identity, function);
    na_hook_unlock();
    return site;
}

void na_site_forget(const void *key)
{
    na_hook_lock();
    na_site *site = na_site_find(key);
    if (site)
        release(site, NULL);
    na_hook_unlock();
}

void na_site_forget_unseen(const void *key)
{
    na_site *site = na_site_find(key);
    if (site)
        site->calls = 0;
    na_site_forget(key);
}

bool na_site_is_named(const na_site *site, const char *module, const char *part)
{
    na_hook_lock();
    bool is_named = site && !strcmp(site->module, module) && strstr(site->qualname, part);
    na_hook_unlock();
    return is_named;
}

static void state_function(const na_site *site)
{
    static const char *const own_flags[] = {[NA_FUNCTION] = "own",
                                            [NA_GENERATOR] = "own,generator",
                                            [NA_COROUTINE] = "own,coroutine",
                                            [NA_LINE] = "own,line"};
    static const char *const other_flags[] = {[NA_FUNCTION] = "",
                                              [NA_GENERATOR] = "generator",
                                              [NA_COROUTINE] = "coroutine",
                                              [NA_C_FUNCTION] = "c",
                                              [NA_TRANSIENT_C_FUNCTION] = "c",
                                              [NA_COLLECTION] = "c",
                                              [NA_LAYER] = "layer",
                                              [NA_LINE] = "line"};
    na_decimal line = na_decimal_of(site->line > 0 ? (uint64_t)site->line : 0);
    NA_FACT("function", "name", site->name, "module", site->module, "qualname", site->qualname,
            "file", site->file, "line", line.digits, "flags",
            (site->origin == NA_OWN ? own_flags : other_flags)[site->kind],
            site->kind == NA_LINE ? "text" : NULL, site->text);
}

void na_site_announce(na_site *site)
{
    na_hook_lock();
    if (site->route == NA_UNANNOUNCED) {
        na_domain *domain = &na_domains[site->domain];
        na_domains_announce(domain, site->category);
        state_function(site);
        site->appearance.category = site->category->id;
        site->appearance.color = NA_ALPHA_CALL << 24 | site->category->color;
        if (na_tool.recorder) {
            site->recorder_id = na_tool.recorder->define_site(
                domain->handle, site->name, site->appearance.category, site->appearance.color);
            site->route = NA_RECORDED;
        } else {
            site->appearance.message = na_tool.nvtx.register_string(domain->handle, site->name);
            site->route = NA_LIVE;
        }
    }
    na_hook_unlock();
}

void na_sites_each(void (*visit)(na_site *site, void *context), void *context)
{
    for (block *at = newest_block; at; at = at->older)
        for (size_t index = 0; index < at->used; index++)
            if (at->sites[index].key)
                visit(&at->sites[index], context);
}

void na_sites_clear(void)
{
    na_sites_each(release, NULL);
}
