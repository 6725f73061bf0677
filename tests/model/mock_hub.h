/* A hub with one model, on the loopback interface. Like the real one, it redirects a small file to
 * another path of its own, and weights to a store, which here has another port. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define MOCK_MODEL "owner/tiny"
#define MOCK_COMMIT "0123456789abcdef0123456789abcdef01234567"

typedef struct {
    const char *token;   /* if set, the hub answers 401 to requests without it */
    const char *etag;    /* if set, stands for every file's */
    size_t cut_bytes;    /* above 0, the store hangs up after this much of a body */
    bool stays_down;     /* after hanging up, it answers 410 */
    int busy_status;     /* the answer of the hub and of the store to each request's first try */
    bool is_always_busy; /* or to every try */
    bool ignores_ranges; /* the store always sends the whole file */
    bool corrupts;       /* the store changes the last byte */
    bool signed_for_get; /* the store answers HEAD with 403 */
    bool hides_sizes;    /* small files come without a Content-Length */
} MockHabits;

typedef struct {
    size_t n_requests;
    size_t weight_bytes; /* that the store sent */
    bool store_saw_token;
} MockRecord;

typedef struct MockHub MockHub;

/* Serves the files of `folder`, which is lent, and points HF_ENDPOINT at itself. */
MockHub *mock_hub_new(const char *folder);
void mock_hub_free(MockHub *hub);

/* With false, points HF_ENDPOINT at a port that the mock holds but doesn't listen on. */
void mock_hub_set_reachable(const MockHub *hub, bool reachable);
void mock_hub_behave(MockHub *hub, MockHabits habits);
/* What has happened since the last call. */
MockRecord mock_hub_take_record(MockHub *hub);
