/* ids.h: the parts of nsys's global ids: 16 bits of machine, 24 of process and 24 of thread. */
#ifndef NA_IDS_H
#define NA_IDS_H

#include <stdint.h>

#define NA_TID_OF(global_id) ((uint32_t)(global_id)&0xFFFFFF)
#define NA_PID_OF(global_id) NA_TID_OF((global_id) >> 24)
#define NA_PROCESS_OF(global_id) ((uint64_t)(global_id) & ~UINT64_C(0xFFFFFF))

#endif
