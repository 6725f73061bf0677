/* The man page, from the tables of commands and options. */
#pragma once

/* hairpin(1), in roff. */
char *hp_man_page_dup(void);
