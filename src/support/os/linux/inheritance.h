/* inheritance.h: what a program gets from whoever starts it: descriptors and the state of signals.
 *
 * nsys starts a program with streams of its own making, and turns death by a signal into an exit
 * status. So the supervisor sends its inheritance down a link, around nsys, and what nsys starts is
 * a parent that takes it from there. Functions return 0 or an errno value. */
#ifndef NA_OS_INHERITANCE_H
#define NA_OS_INHERITANCE_H

/* Lets go of every inherited descriptor but stderr and `kept`.
 * Whoever is at the other end of a pipe must notice when the program closes it. Afterwards the
 * three standard descriptors are open, if only on /dev/null. */
void na_inheritance_release(int kept);

/* Makes a link, and sends this process's inheritance from its first end to its second. */
int na_inheritance_send(int link[2]);

/* Starts `command` with the inheritance from `link`, and sends back its id and later its exit
 * status, or minus its signal, each as an int. This process exits once the link is closed, and the
 * command dies with it. */
_Noreturn void na_inheritance_be_parent(int link, char *const *command);

/* Waits for one of those numbers. */
int na_inheritance_receive(int link, int *number);

#endif
