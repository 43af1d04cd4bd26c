/* channel.h: local connections between a run's supervisor and its processes.
 *
 * An address is a name, not a file, so it needs no folder and works after a chroot. Anyone can
 * use one, so each end must know the other's user: its own and root are trusted. Descriptors are
 * closed on exec, and belong to the caller. Functions return 0 or an errno value. */
#ifndef NA_OS_CHANNEL_H
#define NA_OS_CHANNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int na_channel_listen(const char *name, int *listener);

/* The first gives EAGAIN when nobody is there. It lets in a peer that is not trusted only if this
 * process is root. The second also trusts `user`, and does not wait to be accepted. */
int na_channel_accept(int listener, int *connection, int *process, bool *is_trusted);
int na_channel_connect(const char *name, unsigned user, int *connection);

/* A program may close our descriptor, and get its number for a socket of its own. This tells the
 * two apart. It is 0 for what cannot be a connection. */
uint64_t na_channel_identity(int connection);

/* Both move all the bytes, also across signals. A closed peer is an error, and raises no signal. */
int na_channel_send(int connection, const void *bytes, size_t length);
int na_channel_receive(int connection, void *bytes, size_t length);

/* Waits a short while for something to receive. EAGAIN if nothing came, or a signal did. */
int na_channel_wait(int connection);

#endif
