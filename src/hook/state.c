#include "hook/state.h"

na_hook_state na_state = {.token = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
