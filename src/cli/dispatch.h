/* The program: it finds the command, runs it, and turns an error into a message and a status. */
#pragma once

/* `words` follow the program's name, and end with NULL. Returns the exit status. */
int hp_dispatch(char **words);
