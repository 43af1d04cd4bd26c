/* functions.h: the tables of this folder's other files, which functions.c adds to the module. */
#ifndef NA_OS_BINDING_FUNCTIONS_H
#define NA_OS_BINDING_FUNCTIONS_H

#include "support/os/binding.h"

extern PyMethodDef na_child_functions[];
extern PyMethodDef na_connection_functions[];
extern PyMethodDef na_detached_functions[];
extern PyMethodDef na_console_functions[];
extern PyMethodDef na_file_functions[];
extern PyMethodDef na_process_functions[];

#endif
