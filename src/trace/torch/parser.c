/* Compiles the reader of yyjson, which setup.py finds. As a system header it raises no warnings. */
#define YYJSON_DISABLE_UTILS 1
#define YYJSON_DISABLE_WRITER 1
#define yyjson_api /* hidden, like our own functions */

#ifndef __clang_analyzer__
#include <yyjson.c>
#endif
