/* holders.h: states which process and thread holds an id, since the system uses ids again.
 *
 * Each fact is about the caller, comes before its other events, and may be repeated. */
#ifndef NA_HOLDERS_H
#define NA_HOLDERS_H

void na_state_process_holder(void);

/* Does nothing under the recorder, whose streams tell threads apart. */
void na_state_thread_holder(void);

#endif
