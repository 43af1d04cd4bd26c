/* harness.h: what the programs in this folder share, and what they do differently on Windows.
 *
 * Threads, sleeping and clocks are POSIX's on both systems: MinGW has a library for them. */
#include "recorder/control.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

#ifdef _WIN32
#include <windows.h>

#include <direct.h>
#include <fcntl.h>
#include <psapi.h>
#include <shellapi.h>

#define FILES_OF_A_SEGMENT 2
#define mkdir(path, mode) _mkdir(path)
#define hang() Sleep(INFINITE)
#define usleep(microseconds) Sleep(((microseconds) + 999) / 1000)
#define thread_id() GetCurrentThreadId()
#define die() TerminateProcess(GetCurrentProcess(), 1)

static inline void *recorder_symbol(const char *name)
{
    return (void *)GetProcAddress(LoadLibraryW(_wgetenv(L"NVTX_INJECTION64_PATH")), name);
}

/* Makes the arguments UTF-8, as the recorder takes paths, and the output's lines end in "\n". */
static inline void prepare(char **arguments)
{
    int count;
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), &count);
    for (int i = 0; i < count; i++)
        WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, arguments[i] = malloc(4096), 4096, NULL, NULL);
    _setmode(STDOUT_FILENO, _O_BINARY);
}

static inline void *map_file(const char *path, size_t size)
{
    HANDLE file = CreateFileA(path, GENERIC_READ | GENERIC_WRITE,
                              FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_EXISTING, 0, NULL);
    return MapViewOfFile(CreateFileMappingA(file, NULL, PAGE_READWRITE, 0, 0, NULL), FILE_MAP_WRITE,
                         0, 0, size);
}

static inline int count_descriptors(void)
{
    int count = 0;
    for (intptr_t handle = 4; handle < 4096; handle += 4)
        count += GetFileType((HANDLE)handle) == FILE_TYPE_DISK;
    return count;
}

static inline int count_buffers(void)
{
    int count = 0;
    char path[4200];
    MEMORY_BASIC_INFORMATION region;
    for (char *at = NULL; VirtualQuery(at, &region, sizeof region); at += region.RegionSize)
        count += region.Type == MEM_MAPPED &&
                 GetMappedFileNameA(GetCurrentProcess(), at, path, sizeof path) &&
                 strstr(path, ".windows");
    return count;
}
#else
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define FILES_OF_A_SEGMENT 0 /* They take the place of spare descriptors. */
#define thread_id() ((uint32_t)syscall(SYS_gettid))
#define hang() pause()
#define die() raise(SIGKILL)
#define prepare(arguments) (void)0

static inline void *recorder_symbol(const char *name)
{
    void *library = dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_NOW);
    return library ? dlsym(library, name) : NULL;
}

static inline void *map_file(const char *path, size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
}

static inline int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static inline int count_buffers(void)
{
    int count = 0;
    char line[4200];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, ".windows") != NULL;
    fclose(maps);
    return count;
}
#endif

static inline const na_recorder *load_recorder(void)
{
    void *entry = recorder_symbol(NA_RECORDER_ENTRY);
    CHECK(entry);
    return ((const na_recorder *(*)(void))entry)();
}
