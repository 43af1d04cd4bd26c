#include "recorder/lock.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int holder_errno, holder_cancel_state;
static sigset_t holder_signals;

/* A fault cannot wait: blocking its signal would only keep the program's handler from running. */
static void postpone_signals(sigset_t *before)
{
    sigset_t postponed;
    sigfillset(&postponed);
    sigdelset(&postponed, SIGSEGV);
    sigdelset(&postponed, SIGBUS);
    sigdelset(&postponed, SIGSYS);
    sigdelset(&postponed, SIGTRAP);
    pthread_sigmask(SIG_BLOCK, &postponed, before);
}

void na_lock(void)
{
    int error = errno;
    sigset_t signals;
    postpone_signals(&signals);
    pthread_mutex_lock(&mutex);
    holder_errno = error;
    holder_signals = signals;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holder_cancel_state);
}

void na_unlock(void)
{
    int error = holder_errno, cancel_state = holder_cancel_state;
    sigset_t signals = holder_signals;
    pthread_mutex_unlock(&mutex);
    pthread_setcancelstate(cancel_state, &cancel_state);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    errno = error;
}
