/* domain.h: Python's Domain, whose methods annotate without naming the domain each time. */
#ifndef NA_MANUAL_DOMAIN_H
#define NA_MANUAL_DOMAIN_H

#include "hook/manual/registry.h"

int na_domain_add(PyObject *module);

/* Returns a new reference to the Domain that get_domain gives, or NULL with an exception. */
PyObject *na_domain_shared(na_handle *handle);

#endif
