/* The file of a site's tasks: a JSON object on each line, whose keys docs/environments.md gives. */
#pragma once

#include "base/json.h"

/* An array of the checked objects. In each, "id", "split" and "kind" are filled in, "place" names
 * its file and line, and the texts for the agent are one line each. `origins` owns its strings, and
 * gains the origin of each task that starts on this machine. A task that starts anywhere else must
 * be within them already. */
json_t *hp_site_tasks_load(const char *path, GPtrArray *origins, GError **error);
