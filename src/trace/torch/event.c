/* Takes what we need from one event. Its numbers are text, so that times stay exact. */
#include "trace/torch/profile.h"

#include "support/vector.h"

#define FIELD(object, key) yyjson_obj_getn(object, key, sizeof(key) - 1)
#define TEXT(literal)                                                                              \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }

#define LARGEST_NUMBER (INT64_C(1) << 61) /* as nanoseconds after 1970, the year 2043 */

enum {
    MOST_THREADS = 1 << 24,
    IGNORED = NA_TORCH_KINDS,
    UNKNOWN,
};

typedef struct {
    const char *bytes;
    size_t length;
} text;

static const struct {
    text name;
    uint8_t kind;
} categories[] = {
    {TEXT("python_function"), NA_TORCH_FUNCTION},
    {TEXT("cpu_op"), NA_TORCH_OPERATOR},
    {TEXT("cuda_runtime"), NA_TORCH_CALL},
    {TEXT("kernel"), NA_TORCH_KERNEL},
    {TEXT("user_annotation"), NA_TORCH_ANNOTATION},
    {TEXT("cuda_driver"), NA_TORCH_CALL},
    {TEXT("gpu_memcpy"), NA_TORCH_MEMCPY},
    {TEXT("gpu_memset"), NA_TORCH_MEMSET},
    /* The names of 2021 and 2022. */
    {TEXT("Operator"), NA_TORCH_OPERATOR},
    {TEXT("Runtime"), NA_TORCH_CALL},
    {TEXT("Kernel"), NA_TORCH_KERNEL},
    {TEXT("Memcpy"), NA_TORCH_MEMCPY},
    {TEXT("Memset"), NA_TORCH_MEMSET},
    /* The runtimes of other accelerators. */
    {TEXT("xpu_runtime"), NA_TORCH_CALL},
    {TEXT("xpu_driver"), NA_TORCH_CALL},
    {TEXT("mtia_runtime"), NA_TORCH_CALL},
    {TEXT("privateuse1_runtime"), NA_TORCH_CALL},
    {TEXT("privateuse1_driver"), NA_TORCH_CALL},
    /* These repeat other events on the GPU's tracks, or describe the profiler itself. */
    {TEXT("gpu_user_annotation"), IGNORED},
    {TEXT("cuda_sync"), IGNORED},
    {TEXT("cuda_event"), IGNORED},
    {TEXT("overhead"), IGNORED},
    {TEXT("Trace"), IGNORED},
};

/* Of a string or a number. Empty for any other value, and for NULL. */
static text text_of(yyjson_val *value)
{
    const char *bytes = yyjson_is_raw(value) ? yyjson_get_raw(value) : yyjson_get_str(value);
    return bytes ? (text){bytes, yyjson_get_len(value)} : (text){"", 0};
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

/* Returns a decimal number without a sign times 10 to the power of `scale`, rounded; or NA_ABSENT
 * for other text and from LARGEST_NUMBER on. */
static int64_t scaled(const char *digits, int scale)
{
    if (!is_digit(*digits))
        return NA_ABSENT;
    uint64_t number = 0;
    bool in_fraction = false;
    for (; is_digit(*digits) || (*digits == '.' && !in_fraction); digits++) {
        if (*digits == '.') {
            in_fraction = true;
        } else if (number < UINT64_MAX / 10 - 1) {
            number = 10 * number + (uint64_t)(*digits - '0');
            scale -= in_fraction;
        } else {
            scale += !in_fraction;
        }
    }
    if (*digits == 'e' || *digits == 'E') {
        long exponent = strtol(digits + 1, NULL, 10);
        scale += exponent > 100 ? 100 : exponent < -100 ? -100 : (int)exponent;
    } else if (*digits) {
        return NA_ABSENT;
    }
    for (; scale < 0 && number; scale++)
        number = (number + (scale == -1 ? 5 : 0)) / 10;
    for (; scale > 0 && number; scale--)
        number = number <= LARGEST_NUMBER / 10 ? 10 * number : LARGEST_NUMBER;
    return number < LARGEST_NUMBER ? (int64_t)number : NA_ABSENT;
}

static int64_t number_of(yyjson_val *value)
{
    return scaled(text_of(value).bytes, 0);
}

/* The first of two values that is a number, as far as it fits. */
static int32_t small_number_of(yyjson_val *value, yyjson_val *other)
{
    int64_t number = number_of(value);
    number = number == NA_ABSENT ? number_of(other) : number;
    return number <= INT32_MAX ? (int32_t)number : NA_ABSENT;
}

/* Old files have the low half of a pthread_t as a thread's id: signed or not, as text or not. A
 * name in place of a number gives 0. */
static uint32_t id_of(yyjson_val *value)
{
    const char *digits = text_of(value).bytes;
    bool is_negative = *digits == '-';
    uint32_t id = 0;
    for (digits += is_negative; is_digit(*digits); digits++)
        id = 10 * id + (uint32_t)(*digits - '0');
    return is_negative ? -id : id;
}

static bool add_text(na_strings *pool, yyjson_val *value, na_string *id)
{
    text found = text_of(value);
    return na_strings_add(pool, found.bytes, found.length, id);
}

static bool find_thread(na_torch_profile *profile, yyjson_val *event, uint32_t *number)
{
    uint32_t pid = id_of(FIELD(event, "pid")), tid = id_of(FIELD(event, "tid"));
    uint64_t key = na_pair(pid, tid);
    size_t count = profile->thread_keys.count;
    if (count == MOST_THREADS ||
        !NA_RESERVE(profile->threads, profile->thread_capacity, count + 1) ||
        !na_keys_add(&profile->thread_keys, &key, 1, number))
        return false;
    if (*number == count)
        profile->threads[count] = (na_torch_thread){.pid = pid, .tid = tid};
    return true;
}

static bool add_metadata(na_torch_profile *profile, yyjson_val *event)
{
    yyjson_val *kind = FIELD(event, "name"), *name = FIELD(FIELD(event, "args"), "name");
    bool names_thread = yyjson_equals_str(kind, "thread_name");
    if (!names_thread && !yyjson_equals_str(kind, "process_name"))
        return true;
    uint32_t number;
    if (!find_thread(profile, event, &number))
        return false;
    na_torch_thread *thread = &profile->threads[number];
    return add_text(&profile->labels, name, names_thread ? &thread->name : &thread->process_name);
}

/* `<built-in method size of Tensor object at 0x7fdc681d0910>` has a name for each object. */
static text without_address(text name)
{
    const char *at = name.bytes[0] == '<' ? strstr(name.bytes, " object at 0") : NULL;
    return at ? (text){name.bytes, (size_t)(at - name.bytes)} : name;
}

static bool add_cpu_event(na_torch_profile *profile, yyjson_val *event, na_cpu_event added)
{
    yyjson_val *arguments = FIELD(event, "args");
    text name = text_of(FIELD(event, "name"));
    na_strings *pool = &profile->names;
    if (added.kind == NA_TORCH_FUNCTION) {
        added.id = number_of(FIELD(arguments, "Python id"));
        name = without_address(name);
        pool = &profile->functions;
    } else if (added.kind == NA_TORCH_CALL) {
        added.id = number_of(FIELD(arguments, "correlation"));
        yyjson_val *size = FIELD(arguments, "bytes");
        int64_t bytes = number_of(size ? size : FIELD(arguments, "size"));
        if (bytes > 0 && added.id != NA_ABSENT &&
            !na_map_put(&profile->bytes_of_calls, (uint64_t)added.id, (uint64_t)bytes))
            return false;
    } else {
        added.id = number_of(FIELD(arguments, "External id"));
    }
    uint32_t thread;
    if (!find_thread(profile, event, &thread) ||
        !na_strings_add(pool, name.bytes, name.length, &added.name) ||
        !NA_RESERVE(profile->cpu_events, profile->cpu_capacity, profile->cpu_count + 1))
        return false;
    added.thread = thread;
    profile->threads[thread].has_events = true;
    profile->cpu_events[profile->cpu_count++] = added;
    profile->counts[added.kind]++;
    return true;
}

static bool add_gpu_event(na_torch_profile *profile, yyjson_val *event, na_gpu_event added)
{
    yyjson_val *arguments = FIELD(event, "args");
    added.correlation = number_of(FIELD(arguments, "correlation"));
    added.device = small_number_of(FIELD(arguments, "device"), FIELD(event, "pid"));
    added.stream = small_number_of(FIELD(arguments, "stream"), FIELD(event, "tid"));
    added.context = small_number_of(FIELD(arguments, "context"), FIELD(arguments, "inContext"));
    if (added.kind == NA_TORCH_KERNEL) {
        added.registers = small_number_of(FIELD(arguments, "registers per thread"), NULL);
        added.shared_memory = small_number_of(FIELD(arguments, "shared memory"), NULL);
        yyjson_val *grid = FIELD(arguments, "grid"), *block = FIELD(arguments, "block");
        for (size_t axis = 0; axis < NA_COUNT(added.grid); axis++) {
            added.grid[axis] = small_number_of(yyjson_arr_get(grid, axis), NULL);
            added.block[axis] = small_number_of(yyjson_arr_get(block, axis), NULL);
        }
    } else {
        added.bytes = number_of(FIELD(arguments, "bytes"));
    }
    if (!add_text(&profile->gpu_names, FIELD(event, "name"), &added.name) ||
        !NA_RESERVE(profile->gpu_events, profile->gpu_capacity, profile->gpu_count + 1))
        return false;
    profile->gpu_events[profile->gpu_count++] = added;
    profile->counts[added.kind]++;
    return true;
}

static uint8_t kind_of(yyjson_val *event)
{
    text category = text_of(FIELD(event, "cat"));
    for (size_t i = 0; i < NA_COUNT(categories); i++)
        if (categories[i].name.length == category.length &&
            !memcmp(categories[i].name.bytes, category.bytes, category.length))
            return categories[i].kind;
    /* The profiler that PyTorch had before Kineto writes no category. */
    return yyjson_equals_str(FIELD(event, "pid"), "CPU functions") ? NA_TORCH_OPERATOR : UNKNOWN;
}

static bool add_span(na_torch_profile *profile, yyjson_val *event, uint8_t kind)
{
    int64_t start = scaled(text_of(FIELD(event, "ts")).bytes, 3);
    const char *duration = kind == NA_TORCH_MARK ? "0" : text_of(FIELD(event, "dur")).bytes;
    /* Some versions gave a negative duration to a call that had not returned. */
    int64_t length = *duration == '-' ? 0 : scaled(duration, 3);
    if (start == NA_ABSENT || length == NA_ABSENT || start + length >= LARGEST_NUMBER) {
        profile->unreadable++;
        return true;
    }
    int64_t end = start + length;
    if (kind < NA_TORCH_KERNEL)
        return add_cpu_event(profile, event, (na_cpu_event){start, end, .kind = kind});
    return add_gpu_event(profile, event, (na_gpu_event){start, end, .kind = kind});
}

bool na_torch_add_event(na_torch_profile *profile, yyjson_val *event)
{
    char phase = text_of(FIELD(event, "ph")).bytes[0];
    if (phase == 'M')
        return add_metadata(profile, event);
    if (phase == 'i' && yyjson_equals_str(FIELD(event, "cat"), "cpu_instant_event") &&
        !yyjson_equals_str(FIELD(event, "name"), "[memory]"))
        return add_span(profile, event, NA_TORCH_MARK);
    uint8_t kind = phase == 'X' ? kind_of(event) : IGNORED;
    if (kind == UNKNOWN && profile->unknown++ == 0) {
        yyjson_val *category = FIELD(event, "cat");
        return add_text(&profile->labels, category ? category : FIELD(event, "pid"),
                        &profile->unknown_category);
    }
    if (kind >= IGNORED)
        return true;
    profile->is_from_pytorch = true;
    return add_span(profile, event, kind);
}
