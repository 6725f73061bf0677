/* The client of a retrieval server in Search-R1's style. Any thread may use it. */
#pragma once

#include "base/error.h"
#include "env/searchqa/passage.h"

typedef struct HpQaServer HpQaServer;

/* A URL with no path gets /retrieve. One with a user or a query is refused, since it could carry a
 * key into a run's settings. */
HpQaServer *hp_qa_server_new(const char *url, double timeout_seconds, GError **error);
void hp_qa_server_free(HpQaServer *server);

/* Adds the best passages, best first. */
bool hp_qa_server_search(const HpQaServer *server, const char *query, size_t max_hits,
                         GArray *passages, GError **error);
