#include "support/os/library.h"

#include "support/compiler.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Part of the Itanium C++ ABI. It runs the handlers that were registered with this handle. */
extern void run_exit_handlers(void *handle) __asm__("__cxa_finalize");

void *na_os_library_symbol(const char *path, const char *name, const char **failure)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, name) : NULL;
    if (!symbol)
        *failure = dlerror();
    return symbol;
}

static bool has_file_name(const struct dl_phdr_info *library, const char *name)
{
    const char *slash = strrchr(library->dlpi_name, '/');
    return strcmp(slash ? slash + 1 : library->dlpi_name, name) == 0;
}

static int is_named(struct dl_phdr_info *library, size_t size, void *name)
{
    (void)size;
    return has_file_name(library, name);
}

/* The list comes first, since dlopen would search the disk for a library that is not loaded. */
void *na_os_loaded_symbol(const char *library, const char *name)
{
    bool is_loaded = dl_iterate_phdr(is_named, (void *)library);
    void *handle = is_loaded ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    return handle ? dlsym(handle, name) : NULL;
}

/* What we are linked against is in the default scope. */
void *na_os_symbol_beside(const void *neighbour, const char *name)
{
    (void)neighbour;
    return dlsym(RTLD_DEFAULT, name);
}

#ifdef __GLIBC__
static pid_t forking_process;

static void end_if_forked(int status, void *unused)
{
    (void)unused;
    if (getpid() != forking_process) {
        (void)fflush(NULL);
        _exit(status);
    }
}
#endif

void na_os_skip_exit_handlers_in_forks(void)
{
#ifdef __GLIBC__
    if (!forking_process && on_exit(end_if_forked, NULL) == 0)
        forking_process = getpid();
#endif
}

typedef struct {
    const char *name;
    void *handles[16];
    size_t count;
} handle_search;

/* A library's handle, __dso_handle, is not exported. It is a word of its initialised data that
 * points to itself. Any other such word is a handle for which nothing was registered. */
static int find_handles(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    handle_search *search = context;
    if (!has_file_name(library, search->name))
        return 0;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &library->dlpi_phdr[i];
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_W))
            continue;
        uintptr_t start = library->dlpi_addr + part->p_vaddr, end = start + part->p_filesz;
        for (uintptr_t at = start & -sizeof at; at + sizeof at <= end; at += sizeof at) {
            void **word = (void **)at; // NOLINT(performance-no-int-to-ptr)
            if (*word == word && search->count < NA_COUNT(search->handles))
                search->handles[search->count++] = word;
        }
    }
    return 0;
}

/* The handlers run after the search, which holds a lock that they may need. */
void na_os_library_run_exit_handlers(const char *name)
{
    handle_search search = {.name = name};
    dl_iterate_phdr(find_handles, &search);
    for (size_t i = 0; i < search.count; i++)
        run_exit_handlers(search.handles[i]);
}
