/* UNFINISHED */
#include "support/os/sudden_exit.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#pragma clang diagnostic ignored "-Wunused-parameter"

void na_os_sudden_exit_install(void (*flush)(void), int relay_signal)
{
}

void na_os_sudden_exit_adopt(void)
{
}

void na_os_sudden_exit_begin(int status)
{
}

bool na_os_sudden_exit_has_begun(void)
{
    return false;
}

bool na_os_sudden_exit_claim(void)
{
    return false;
}

_Noreturn void na_os_sudden_exit_finish(void)
{
    abort();
}

void na_os_sudden_exit_flush_before_sigint(void)
{
}
