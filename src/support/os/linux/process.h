/* process.h: starts processes, and lets a supervisor stand in for the program that it started.
 *
 * The supervisor shares the program's process group and terminal. A signal that was sent to the
 * group, such as Ctrl-C, has reached the program already, and a second copy would interrupt its
 * clean-up. One that was sent to the supervisor alone must be relayed. The two look the same, so
 * an idle third process in the group, the witness, is asked whether it got the signal too.
 * Threads: one thread makes all the relay's calls. Functions return 0 or an errno value. */
#ifndef NA_OS_PROCESS_H
#define NA_OS_PROCESS_H

#include <stdbool.h>

/* Starts a command in a session of its own, without becoming its parent or getting a SIGCHLD.
 * It has this process's stderr, and `passed` as its descriptor 3. */
int na_process_spawn_detached(char *const *command, char *const *environment, int passed,
                              int *process);

/* For a new child: it is killed as soon as `parent` ends, also after an exec. */
void na_process_die_with(int parent);

/* From now on no signal acts on this process. The descriptor becomes readable when one has come,
 * SIGCHLD included. */
int na_process_begin_relay(int *descriptor);

/* Passes on the signals that have come. A process that `is_apart` is in another session, where it
 * gets nothing from the terminal. Returns the last signal that would end a process, or 0. */
int na_process_relay(int process, bool is_apart);

/* Tells whether a child has ended, and then stores its exit status, or minus its signal. If it is
 * stopped, this process stops until either is continued, so that a shell sees that. */
bool na_process_has_ended(int child, int *status);

/* The program has ended. Ctrl-C and Ctrl-Z act again. Other signals were meant for the program,
 * and must not cost its trace: they stay without effect. */
void na_process_end_relay(void);

/* Dies of a signal, as the program did, without a core dump. The first process of a container
 * cannot, and there it returns. */
void na_process_die_of(int number);

/* A process that has ended is not alive, even before its parent has waited for it. */
bool na_process_is_alive(int process);

#endif
