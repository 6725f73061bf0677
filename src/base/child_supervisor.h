/* What child.c and the supervisor of each child agree on. */
#pragma once

#include "base/child.h"

/* A supervisor is this program run again, with the arguments HP_SUPERVISOR_NAME, the folder, and
 * then the child's own. The child's variables are those of the supervisor that start with
 * HP_SUPERVISOR_MARK. */
#define HP_SUPERVISOR_NAME "child-supervisor"
#define HP_SUPERVISOR_MARK "+"

/* On this descriptor, a socket, it sends two ints: the errno of starting the child, and the child's
 * wait status. Lower descriptors are the child's. When the other end closes, it kills the child. */
enum { HP_SUPERVISOR_LINE = 5 + HP_CHILD_MAX_SHARED };

G_NORETURN void hp_supervisor_run(const char *folder, char **argv);
