/* Stands in for libcuda.so.1 and prints the calls that act. It has three devices, whose primary
 * contexts are the numbers 100 to 102. The program has used devices 0 and 2 once it calls cuInit,
 * and device 2 is then current on that thread. */
#include <stdint.h>
#include <stdio.h>

enum {
    NOT_INITIALIZED = 3,
    INVALID_CONTEXT = 201,
    CAPTURE_IMPLICIT = 906,
    FIRST_CONTEXT = 100,
    LEGACY_STREAM = 1,
    BLOCKING_STREAM = 7 /* all others are non-blocking */
};

static int initialized, retained;
static uintptr_t capturing;
static _Thread_local uintptr_t stack[8];
static _Thread_local int depth;

static int act(const char *call)
{
    if (stack[depth] == 0)
        return INVALID_CONTEXT;
    printf("cuda %s %d\n", call, (int)stack[depth]);
    (void)fflush(stdout);
    return 0;
}

int cuInit(unsigned flags)
{
    initialized = 1;
    stack[0] = FIRST_CONTEXT + 2;
    return (int)flags;
}

int leftovers(void)
{
    return retained + depth;
}

void capture_on(uintptr_t stream)
{
    capturing = stream;
}

int cuStreamIsCapturing(uintptr_t stream, int *status)
{
    *status = stream == capturing;
    return stream == LEGACY_STREAM && capturing == BLOCKING_STREAM ? CAPTURE_IMPLICIT : 0;
}

int cuDriverGetVersion(int *version)
{
    *version = 12040;
    return 0;
}

int cuCtxGetCurrent(uintptr_t *context)
{
    *context = stack[depth];
    return initialized ? 0 : NOT_INITIALIZED;
}

int cuDeviceGetCount(int *count)
{
    if (!initialized)
        return NOT_INITIALIZED;
    *count = 3;
    return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return 0;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    *flags = 0;
    *active = device != 1;
    return 0;
}

int cuDevicePrimaryCtxRetain(uintptr_t *context, int device)
{
    retained++;
    *context = FIRST_CONTEXT + (uintptr_t)device;
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    retained--;
    return device == 1;
}

int cuCtxPushCurrent_v2(uintptr_t context)
{
    stack[++depth] = context;
    return 0;
}

int cuCtxPopCurrent_v2(uintptr_t *context)
{
    *context = stack[depth--];
    return 0;
}

int cuProfilerStart(void)
{
    return act("start");
}

int cuProfilerStop(void)
{
    return act("stop");
}

int cuCtxSynchronize(void)
{
    return act("sync");
}
