#include "recorder/lock.h"

#include <errno.h>
#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int holder_errno, holder_cancel_state;

void na_lock(void)
{
    int error = errno;
    pthread_mutex_lock(&mutex);
    holder_errno = error;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holder_cancel_state);
}

void na_unlock(void)
{
    int error = holder_errno, cancel_state = holder_cancel_state;
    pthread_mutex_unlock(&mutex);
    pthread_setcancelstate(cancel_state, &cancel_state);
    errno = error;
}
