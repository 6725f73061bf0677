/* The files of MiniWoB++'s `html` folder, held in memory and served from there. */
#pragma once

#include "env/browser/server.h"

/* GBytes by path from that folder, such as "/core/core.js". `path` is the folder, or a folder or
 * archive that holds it at any depth, such as the package's wheel. */
GHashTable *hp_wob_files_load(const char *path, GError **error);
/* An HpWebHandler, whose data are those files. */
void hp_wob_files_serve(void *files, const HpWebRequest *request, HpWebResponse *response);
