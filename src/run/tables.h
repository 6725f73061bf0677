/* The tables of run.sqlite, in each format that they have had. docs/runs.md explains them. */
#pragma once

#include "run/store.h"

/* A new format is a new row of `upgrades` in tables.c, and a run in tests/fixtures/runs. */
enum { HP_OLDEST_FORMAT = 2, HP_FORMAT = 3 };

/* 0 for a database that holds no run. */
bool hp_tables_read_format(HpDatabase *database, int *format, GError **error);
/* Makes the tables of a new run. Like the next, it works inside the caller's transaction. */
bool hp_tables_create(HpDatabase *database, GError **error);
/* Brings them from that format to HP_FORMAT. */
bool hp_tables_upgrade(HpDatabase *database, int format, GError **error);

/* Adds to a stored plan's settings the keys that came after its format, where their defaults are
 * not what the run did. */
void hp_plan_upgrade(json_t *plan, int format);

/* Deletes all that a run recorded after it stood at `position`. */
bool hp_tables_rewind(HpDatabase *database, HpPosition position, size_t n_earlier_stages,
                      GError **error);
