/* scenarios.c: programs that record, for the tests in the folder above: scenarios NAME SPOOL [N].
 *
 * They reach the recorder as the hook does, and through NVTX's own headers. What can only be seen
 * from inside is checked here. The tests check the traces. */
#include "harness.h"
#include "support/os/clock.h"

#include <errno.h>

static const na_recorder *recorder;
static const char *program, *spool;
static uint64_t amount;
static _Atomic uint32_t outer, inner;
static pthread_barrier_t meeting;

static uint32_t site(const char *name)
{
    return recorder->define_site(recorder->nvtx.create_domain("python"), name, 0, 0xFF112233);
}

static void begin_in(const char *directory, uint64_t max_bytes, na_selection selection)
{
    CHECK(recorder->open(directory, max_bytes, &selection) == 0);
    outer = site("outer");
    inner = site("inner");
}

static void begin(void)
{
    begin_in(spool, 0, (na_selection){0});
}

static void put_at(uint32_t kind, uint32_t id, uint64_t ticks)
{
    na_lane *lane = recorder->lane();
    if (!na_lane_try_append(lane, NA_TAG(kind, id), ticks))
        recorder->append(lane, NA_TAG(kind, id), ticks);
}

static void enter(uint32_t id)
{
    put_at(NA_RECORD_ENTER, id, na_clock_ticks());
}

static void leave(void)
{
    put_at(NA_RECORD_EXIT, 0, na_clock_ticks());
}

static void call(uint32_t id, uint64_t times)
{
    while (times--) {
        enter(id);
        leave();
    }
}

static nvtxEventAttributes_t named(const char *text, uint32_t category)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .category = category,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = text};
}

static void push(const char *domain, const char *text, uint32_t category)
{
    nvtxEventAttributes_t attributes = named(text, category);
    nvtxDomainRangePushEx(nvtxDomainCreateA(domain), &attributes);
}

static void pop(const char *domain)
{
    nvtxDomainRangePop(nvtxDomainCreateA(domain));
}

static void state(const char *fact)
{
    nvtxEventAttributes_t attributes = named(fact, 0);
    nvtxDomainMarkEx(nvtxDomainCreateA("nvtxauto"), &attributes);
}

static pthread_t spawn(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument) == 0);
    return thread;
}

#ifdef _WIN32
/* Starts this program again, with the scenario `in_child`. */
static intptr_t start_child(uint64_t calls)
{
    char command[4200];
    snprintf(command, sizeof command, "\"%s\" in_child \"%s\" %llu", program, spool, calls);
    PROCESS_INFORMATION child;
    CHECK(CreateProcessA(NULL, command, NULL, NULL, FALSE, 0, NULL, NULL,
                         &(STARTUPINFOA){sizeof(STARTUPINFOA)}, &child));
    return (intptr_t)child.hProcess;
}

static void reap(intptr_t child)
{
    DWORD status;
    WaitForSingleObject((HANDLE)child, INFINITE);
    CHECK(GetExitCodeProcess((HANDLE)child, &status) && status == 0);
}
#else
static pid_t start_child(uint64_t calls)
{
    pid_t child = fork();
    if (child == 0) {
        call(site("in child"), calls);
        _exit(0);
    }
    return child;
}

static void reap(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}
#endif

static void *end_range(void *range)
{
    nvtxNameOsThreadA(thread_id(), "first name");
    nvtxNameOsThreadW(thread_id(), L"ender");
    nvtxRangeEnd(*(nvtxRangeId_t *)range);
    nvtxRangePushA("left by its thread");
    return NULL;
}

static void mark_payloads(void)
{
    nvtxEventAttributes_t marks[7];
    for (int type = 1; type <= 6; type++) {
        marks[type] = named("payload", 0);
        marks[type].payloadType = type;
    }
    marks[1].payload.ullValue = UINT64_C(1) << 40;
    marks[2].payload.llValue = INT64_MIN;
    marks[3].payload.dValue = 2.5;
    marks[4].payload.uiValue = UINT32_MAX;
    marks[5].payload.iValue = -5;
    marks[6].payload.fValue = 0.25F;
    for (int type = 1; type <= 6; type++)
        nvtxMarkEx(&marks[type]);
}

static void every_call(void)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateW(L"lib");
    nvtxEventAttributes_t attributes = named(NULL, 3);
    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    attributes.message.registered = nvtxDomainRegisterStringW(domain, L"registered");
    attributes.colorType = NVTX_COLOR_ARGB;
    attributes.color = 0xFF00FF00;
    nvtxDomainNameCategoryW(domain, 3, L"io");
    CHECK(domain == nvtxDomainCreateA("lib"));
    CHECK(nvtxRangePushA("before") == 0);

    begin();
    state("1\tprocess\trole=main");
    enter(outer);
    CHECK(nvtxRangePushW(L"wide \u00e9\u20ac\U0001F600") == 1);
    CHECK(nvtxDomainRangePushEx(domain, &attributes) == 0);
    put_at(NA_RECORD_RESUME, inner, na_clock_ticks());
    leave();
    CHECK(nvtxDomainRangePop(domain) == 0 && nvtxDomainRangePop(domain) < 0);
    CHECK(nvtxRangePop() == 1 && nvtxRangePop() == 0);
    nvtxMarkA("bad \xFF byte");
    mark_payloads();
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &attributes));
    nvtxRangeId_t range = nvtxRangeStartA("handed over");
    pthread_join(spawn(end_range, &range), NULL);
    leave();
    leave();
}

/* For the fixture: a segment that closed, and one that was killed. */
static void *call_and_exit(void *unused)
{
    call(inner, 1);
    return unused;
}

static void *call_and_stay(void *unused)
{
    call(site("late"), 600);
    pthread_barrier_wait(&meeting);
    hang();
    return unused;
}

static void killed_in_three_threads(void)
{
    begin();
    call(inner, 3);
    begin();
    enter(outer);
    pthread_join(spawn(call_and_exit, NULL), NULL);
    pthread_barrier_init(&meeting, NULL, 2);
    spawn(call_and_stay, NULL);
    pthread_barrier_wait(&meeting);
    nvtxEventAttributes_t attributes = {.messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    attributes.message.registered = nvtxDomainRegisterStringA(NULL, "last block");
    nvtxMarkEx(&attributes);
    die();
}

static void history(void)
{
    every_call();
    recorder->pause();
    recorder->resume();
    begin();
    enter(outer);
    call(inner, 3);
    die();
}

static void long_names(void)
{
    begin();
    char *text = calloc(1, (1 << 20) + 1);
    const size_t lengths[] = {0, 1, 7, 8, 9, 1999, 2000, 2001, 65536, 1 << 20};
    for (size_t i = 0; i < NA_COUNT(lengths); i++) {
        memset(text, 'x', lengths[i]);
        for (int again = 0; again < 3; again++) {
            nvtxRangePushA(text);
            nvtxRangePop();
        }
    }
    call(site(text), 1);
    free(text);
}

static void print_label(bool is_domain, const char *name, void *context)
{
    fprintf(context, "%s %s\n", is_domain ? "domain" : "category", name);
}

static void filters(void)
{
    begin_in(spool, 0,
             (na_selection){.exclude_domain = "nois*\npython\nnvtxauto\n",
                            .exclude_category = "io\n9\n"});
    enter(outer);
    push("noisy", "hidden domain", 0);
    push("lib", "kept", 0);
    push("lib", "not named yet", 1);
    pop("lib");
    nvtxDomainNameCategoryA(nvtxDomainCreateA("lib"), 1, "io");
    push("lib", "hidden category", 1);
    push("lib", "hidden number", 9);
    push("lib", "beneath hidden", 2);
    for (int i = 0; i < 3; i++)
        pop("lib");
    nvtxRangePushA("default");
    nvtxRangePop();
    pop("lib");
    pop("noisy");
    state("1\tprocess\trole=main");
    leave();
    recorder->each_label(print_label, stdout);
}

static void *block_through_pause(void *unused)
{
    enter(site("blocked"));
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    leave();
    call(site("awake"), 1);
    return unused;
}

static void pauses(void)
{
    begin();
    pthread_barrier_init(&meeting, NULL, 2);
    pthread_t thread = spawn(block_through_pause, NULL);
    pthread_barrier_wait(&meeting);
    push("lib", "ends in the pause", 0);
    enter(outer);
    call(inner, 1);
    recorder->pause();
    recorder->pause();
    call(site("unseen"), 1);
    pop("lib");
    push("lib", "unseen", 0);
    state("1\tprocess\trole=paused");
    recorder->resume();
    pop("lib");
    leave();
    call(site("after"), 1);
    pthread_barrier_wait(&meeting);
    pthread_join(thread, NULL);
}

static void segments(void)
{
    char second[4096];
    snprintf(second, sizeof second, "%s/second", spool);
    CHECK(mkdir(second, 0777) == 0);
    nvtxDomainHandle_t domain = nvtxDomainCreateA("lib");
    nvtxEventAttributes_t attributes = named(NULL, 1);
    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    attributes.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    begin();
    nvtxDomainNameCategoryA(domain, 1, "io");
    nvtxNameOsThreadA(thread_id(), "main");
    nvtxDomainRangePushEx(domain, &attributes);
    nvtxRangeId_t range = nvtxRangeStartA("straddles");
    begin_in(second, 0, (na_selection){0});
    nvtxDomainRangePushEx(domain, &attributes);
    nvtxRangeEnd(range);
    call(inner, 1);
    pop("lib");
    pop("lib");
    CHECK(recorder->close() == 0 && recorder->close() == 0);
    call(inner, 1);
    CHECK(site("closed") == 0);
    CHECK(recorder->open("/nonexistent/spool", 0, &(na_selection){0}) == ENOENT);
    call(inner, 1);
}

/* Ranges that end long after their rows have gone to the file. */
static void deep(void)
{
    begin();
    nvtxRangeId_t range = nvtxRangeStartA("long");
    enter(site("discarded late"));
    for (uint64_t i = 0; i < amount; i++)
        enter(outer);
    for (uint64_t i = 0; i < amount; i++)
        leave();
    put_at(NA_RECORD_DISCARD, 0, na_clock_ticks());
    enter(inner);
    put_at(NA_RECORD_DISCARD, 0, na_clock_ticks());
    uint64_t ticks = na_clock_ticks();
    put_at(NA_RECORD_ENTER, inner, ticks);
    CHECK(na_lane_try_retract(recorder->lane(), NA_TAG(NA_RECORD_ENTER, inner), ticks));
    pthread_join(spawn(end_range, &range), NULL);
}

static void odd_times(void)
{
    begin();
    uint64_t ticks = na_clock_ticks();
    for (int i = 0; i < 6; i++) /* outer(inner, inner), on a clock that stands still or goes back */
        put_at("\1\1\3\1\3\3"[i], i ? inner : outer, ticks - (i == 3 ? 1000 : 0));
    uint32_t lengthy = site("lengthy");
    for (uint64_t epochs = 1; epochs <= 3; epochs++) {
        put_at(NA_RECORD_ENTER, lengthy, ticks += 1000);
        put_at(NA_RECORD_EXIT, 0, ticks += epochs << 32);
    }
}

/* A thread reads the clock, and loses the processor until recording is on again. */
static void late_records(void)
{
    begin();
    enter(outer);
    uint64_t ticks = na_clock_ticks();
    usleep(100);
    recorder->pause();
    recorder->resume();
    put_at(NA_RECORD_ENTER, inner, ticks);
    leave();
    ticks = na_clock_ticks();
    usleep(100);
    begin();
    put_at(NA_RECORD_ENTER, inner, ticks);
    leave();
    call(site("in time"), 1);
}

static void sleeps(void)
{
    begin();
    uint64_t before = na_clock_monotonic_ns();
    enter(outer);
    uint64_t entered = na_clock_monotonic_ns();
    usleep(50000);
    uint64_t woken = na_clock_monotonic_ns();
    leave();
    printf("%ld %ld\n", (long)(woken - entered), (long)(na_clock_monotonic_ns() - before));
}

static atomic_bool finished;

static void *brief_life(void *unused)
{
    nvtxNameOsThreadA(thread_id(), "brief");
    enter(outer);
    call(inner, 2);
    leave();
    return unused;
}

static void *keep_calling(void *unused)
{
    while (!finished) {
        enter(outer);
        call(inner, 50);
        push("lib", "pushed", 1);
        nvtxRangeEnd(nvtxRangeStartA("started"));
        pop("lib");
        leave();
        usleep(20);
    }
    return unused;
}

static void *keep_spawning(void *unused)
{
    while (!finished)
        pthread_join(spawn(brief_life, NULL), NULL);
    return unused;
}

static void stress(void)
{
    nvtxInitialize(NULL); /* NVTX's own lazy start is a race to ThreadSanitizer */
    begin();
    pthread_t threads[] = {spawn(keep_calling, NULL), spawn(keep_calling, NULL),
                           spawn(keep_spawning, NULL)};
    for (uint64_t round = 1; round <= amount; round++) {
        usleep(300);
        recorder->pause();
        usleep(round % 3 * 50);
        recorder->resume();
        if (round % 10 == 0)
            begin();
        if (round % 25 == 0)
            reap(start_child(100));
    }
    CHECK(recorder->close() == 0);
    finished = true;
    for (size_t i = 0; i < NA_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

static void short_threads(void)
{
    int descriptors = count_descriptors();
    begin();
    call(outer, 1);
    for (uint64_t i = 0; i < amount; i++)
        pthread_join(spawn(brief_life, NULL), NULL);
    CHECK(count_descriptors() == descriptors + FILES_OF_A_SEGMENT && count_buffers() == 1);
#ifndef _WIN32
    pid_t child = fork();
    if (child == 0)
        _exit(count_descriptors() != descriptors || count_buffers() != 0);
    reap(child);
#endif
    _exit(0); /* leaves the buffers' file, for its size */
}

static void closes_cleanly(void)
{
    int descriptors = count_descriptors();
    begin();
    call(inner, amount);
    CHECK(recorder->close() == 0);
    CHECK(count_descriptors() == descriptors && count_buffers() == 0);
}

static void *call_often(void *unused)
{
    call(inner, amount);
    return unused;
}

/* Makes 4 * amount + 1 calls. */
static void overflow(void)
{
    enter(outer);
    intptr_t child = start_child(amount);
    pthread_t thread = spawn(call_often, NULL);
    errno = EDOM;
    call(inner, amount);
    CHECK(errno == EDOM);
    pthread_join(thread, NULL);
    reap(child);
    pthread_join(spawn(call_often, NULL), NULL);
    leave();
    state("1\tdropped\treason=min-duration\tcount=7");
    printf("%d\n", recorder->close());
}

static void max_size(void)
{
    begin_in(spool, 1000000, (na_selection){0});
    overflow();
}

#ifdef _WIN32
/* It has the limit of `max_size`, which `stress` does not reach. */
static void in_child(void)
{
    begin_in(spool, amount > 100 ? 1000000 : 0, (na_selection){0});
    call(site("in child"), amount);
    _exit(0);
}

/* Looking up a long name takes time under the lock, and after the first no memory. */
static void *keep_locking(void *unused)
{
    static char name[1 << 18];
    memset(name, 'x', sizeof name - 1);
    for (uint64_t round = 0;; round++) {
        recorder->nvtx.create_domain(name);
        if (round == 0)
            pthread_barrier_wait(&meeting);
    }
    return unused;
}

/* Windows calls this once it has killed the other threads, as it does the exit handlers of DLLs. */
static void WINAPI call_nvtx_late(void *unused)
{
    nvtxDomainCreateA("late");
    printf("late\n");
    fflush(stdout);
}

/* Ends with status 7 while another thread is nearly always inside the recorder's lock. */
static void ends_beside_the_lock(void)
{
    nvtxInitialize(NULL);
    begin();
    enter(outer);
    call(inner, 3);
    FlsSetValue(FlsAlloc(call_nvtx_late), "set");
    pthread_barrier_init(&meeting, NULL, 2);
    spawn(keep_locking, NULL);
    pthread_barrier_wait(&meeting);
    Sleep(2);
    if (amount)
        exit(7);
    ExitProcess(7);
}

static void *call_across_release(void *unused)
{
    call(inner, 1);
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    return unused;
}

/* A thread exits after the recorder has been freed more often than it was loaded. */
static void library_freed(void)
{
    begin();
    pthread_barrier_init(&meeting, NULL, 2);
    pthread_t thread = spawn(call_across_release, NULL);
    pthread_barrier_wait(&meeting);
    HMODULE library = LoadLibraryW(_wgetenv(L"NVTX_INJECTION64_PATH"));
    for (int i = 0; i < 10; i++)
        FreeLibrary(library);
    pthread_barrier_wait(&meeting);
    pthread_join(thread, NULL);
    SetLastError(1234);
    call(inner, 20000);
    CHECK(GetLastError() == 1234);
}

/* The recording ends while another thread has its buffer mapped, and stays so until input ends. */
static void closes_beside_a_thread(void)
{
    begin();
    pthread_barrier_init(&meeting, NULL, 2);
    spawn(call_and_stay, NULL);
    pthread_barrier_wait(&meeting);
    CHECK(recorder->close() == 0 && write(STDOUT_FILENO, "\n", 1) == 1);
    getchar();
}
#else
static void forks(void)
{
    begin();
    enter(outer);
    push("lib", "parent's", 0);
    if (amount) { /* the child, after its exec */
        call(site("after exec"), 1);
        return;
    }
    for (int role = 0; role < 3; role++) {
        pid_t child = fork();
        if (child == 0 && role > 0) {
            pop("lib");
            push("lib", role == 1 ? "child's" : "before exec", 0);
            call(site("in child"), 5000);
        }
        if (child == 0 && role == 2)
            execl("/bin/sh", "sh", "-c", "exec $NVTXAUTO_TEST_EMULATOR $SCENARIOS forks \"$0\" 1",
                  spool, NULL);
        if (child == 0)
            _exit(0);
        reap(child);
    }
    call(inner, 2);
    pop("lib");
    leave();
}

static void failing_writes(void)
{
    signal(SIGXFSZ, SIG_DFL);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){300000, 300000}) == 0);
    begin();
    overflow();
}

static void small_disk(void)
{
    begin();
    overflow();
}

static void disk_filled_by_another(void)
{
    begin();
    call(inner, 100);
    char path[4096];
    snprintf(path, sizeof path, "%s/../filler", spool);
    int filler = open(path, O_WRONLY | O_CREAT, 0666);
    while (write(filler, path, sizeof path) > 0)
        continue;
    pthread_join(spawn(call_often, NULL), NULL);
    call(inner, amount);
    printf("%d\n", recorder->close());
}

/* As a daemon does, and then gives the numbers to a file of its own. */
static void closes_descriptors(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/../own", spool);
    close(STDIN_FILENO);
    begin();
    CHECK(fcntl(STDIN_FILENO, F_GETFD) < 0);
    call(inner, amount);
    int own = open(path, O_RDWR | O_CREAT, 0666);
    for (int descriptor = 3; descriptor < 20; descriptor++)
        dup2(own, descriptor);
    call(inner, amount);
    pthread_join(spawn(call_often, NULL), NULL);
    CHECK(recorder->close() == 0);
    for (int descriptor = 3; descriptor < 20; descriptor++)
        CHECK(lseek(descriptor, 0, SEEK_END) == 0);
}

static int take_free_descriptors(void)
{
    int count = 0;
    while (dup(STDERR_FILENO) >= 0)
        count++;
    return count;
}

/* Two segments, each with a second thread and a forked child. */
static void record_everywhere(void)
{
    for (int segment = 0; segment < 2; segment++) {
        begin_in(spool, 100000000, (na_selection){0});
        call(inner, amount);
        pthread_join(spawn(call_often, NULL), NULL);
        pid_t child = fork();
        if (child == 0) {
            call(site("in child"), amount);
            _exit(recorder->close());
        }
        reap(child);
        CHECK(recorder->close() == 0);
    }
}

static void no_free_descriptor(void)
{
    for (int descriptor = 3; descriptor < 10; descriptor++)
        CHECK(fcntl(descriptor, F_GETFD) < 0);
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, limit.rlim_max}) == 0);
    CHECK(take_free_descriptors() == 32 - 3 - 4);
    record_everywhere();
    CHECK(take_free_descriptors() == 0);

    recorder->lend_descriptors(true);
    int borrowed[4];
    for (int i = 0; i < 4; i++)
        CHECK(((borrowed[i] = dup(STDERR_FILENO)) >= 0) == (i < 3));
    for (int i = 0; i < 3; i++)
        close(borrowed[i]);
    recorder->lend_descriptors(false);
    CHECK(take_free_descriptors() == 0);
    record_everywhere();
    _exit(0);
}

static void changed_root(void)
{
    CHECK(chdir(spool) == 0 && mkdir("jail", 0777) == 0 && chroot("jail") == 0 && chdir("/") == 0);
    record_everywhere();
    CHECK(mkdir("/inside", 0777) == 0);
    begin_in("/inside", 0, (na_selection){0});
    call(inner, 1);
    _exit(recorder->close());
}

static void closed_umask(void)
{
    umask(0777);
    record_everywhere();
}

/* The limit falls to `amount` when the log is larger. The program's own signal must still come. */
static void size_limit_falls(void)
{
    begin();
    call(inner, 100000);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){amount, amount}) == 0);
    amount = 100000;
    call(inner, amount);
    pthread_join(spawn(call_often, NULL), NULL);
    CHECK(recorder->close() == EFBIG);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    raise(SIGXFSZ);
    recorder->resume();
    CHECK(sigpending(&signals) == 0 && sigismember(&signals, SIGXFSZ));
}
#endif

static void *confirm_calls(void *argument)
{
    _Atomic uint64_t *confirmed = argument;
    for (uint64_t round = 1; round <= amount; round++) {
        enter(outer);
        push("lib", "pushed", 0);
        call(inner, 20);
        pop("lib");
        leave();
        *confirmed = round;
    }
    enter(site("hangs"));
    confirmed[2] = 1;
    hang();
    return NULL;
}

/* Two threads count their finished rounds in the file SPOOL/../confirmed, and then hang. */
static void until_killed(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/../confirmed", spool);
    _Atomic uint64_t *counts = map_file(path, 32);
    nvtxInitialize(NULL); /* as in stress */
    begin();
    spawn(confirm_calls, counts + 1);
    CHECK(write(STDOUT_FILENO, "\n", 1) == 1);
    confirm_calls(counts);
}

int main(int count, char **arguments)
{
#define SCENARIO(function)                                                                         \
    {                                                                                              \
#function, function                                                                        \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(every_call),
        SCENARIO(history),
        SCENARIO(killed_in_three_threads),
        SCENARIO(long_names),
        SCENARIO(filters),
        SCENARIO(pauses),
        SCENARIO(segments),
        SCENARIO(deep),
        SCENARIO(odd_times),
        SCENARIO(late_records),
        SCENARIO(sleeps),
        SCENARIO(stress),
        SCENARIO(short_threads),
        SCENARIO(closes_cleanly),
        SCENARIO(max_size),
        SCENARIO(until_killed),
#ifdef _WIN32
        SCENARIO(in_child),
        SCENARIO(ends_beside_the_lock),
        SCENARIO(library_freed),
        SCENARIO(closes_beside_a_thread),
#else
        SCENARIO(forks),
        SCENARIO(failing_writes),
        SCENARIO(small_disk),
        SCENARIO(closes_descriptors),
        SCENARIO(disk_filled_by_another),
        SCENARIO(no_free_descriptor),
        SCENARIO(changed_root),
        SCENARIO(closed_umask),
        SCENARIO(size_limit_falls),
#endif
    };
    CHECK(count >= 3);
    prepare(arguments);
    program = arguments[0];
    spool = arguments[2];
    amount = count > 3 ? strtoull(arguments[3], NULL, 10) : 0;
    recorder = load_recorder();
    na_clock_is_counter = recorder->clock_is_counter;
    for (size_t i = 0; i < NA_COUNT(scenarios); i++) {
        if (!strcmp(scenarios[i].name, arguments[1])) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
