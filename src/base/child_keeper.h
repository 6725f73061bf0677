/* What child.c and the keeper of each child agree on. */
#pragma once

#include "base/child.h"

/* A keeper is this program run again, with the arguments HP_KEEPER_NAME, the folder, and then the
 * child's own. The child's variables are those of the keeper that start with HP_KEEPER_MARK. */
#define HP_KEEPER_NAME "child-keeper"
#define HP_KEEPER_MARK "+"

/* On this descriptor, a socket, it sends two ints: the errno of starting the child, and the child's
 * wait status. Lower descriptors are the child's. When the other end closes, it kills the child. */
enum { HP_KEEPER_LINE = 5 + HP_CHILD_MAX_SHARED };

G_NORETURN void hp_keeper_run(const char *folder, char **argv);
