/* Every meeting starts with a header from each rank to every other, which also tells of failure. */
#include "base/cluster.h"

#include <stdint.h>
#include <string.h>

static HpCluster cluster = {.n_ranks = 1, .n_local = 1};
static GError *failure; /* that all ranks know of */
static bool is_final;

void hp_cluster_start(HpCluster started)
{
    cluster = started;
}

const HpCluster *hp_cluster(void)
{
    return &cluster;
}

bool hp_is_leader(void)
{
    return cluster.rank == 0;
}

HpShare hp_share_of(size_t n_items, size_t rank)
{
    size_t each = n_items / cluster.n_ranks, n_larger = n_items % cluster.n_ranks;
    size_t first = rank * each + MIN(rank, n_larger);
    return (HpShare){first, first + each + (rank < n_larger)};
}

HpShare hp_own_share(size_t n_items)
{
    return hp_share_of(n_items, cluster.rank);
}

/* ---- Meetings ---- */

typedef struct {
    uint64_t size_bytes; /* of what follows: the rank's part, or else its error's message */
    int32_t code;        /* of that error, or -1 */
    int32_t is_final;
} Header;

static bool is_alone(void)
{
    return cluster.n_ranks == 1 || failure;
}

static void note_failure(const Header *headers, const GPtrArray *parts)
{
    for (size_t rank = 0; rank < cluster.n_ranks; rank++) {
        if (headers[rank].code < 0)
            continue;
        is_final |= headers[rank].is_final;
        if (failure)
            continue;
        failure = g_error_new_literal(HP_ERROR, headers[rank].code, parts->pdata[rank]);
        if (rank > 0)
            g_prefix_error(&failure, "rank %zu: ", rank);
    }
}

/* Returns each rank's part, with a NUL after it; NULL if one of them has failed. With to_leader,
 * the other ranks get empty parts. */
static GPtrArray *meet(Header own, const void *part, bool to_leader)
{
    size_t n = cluster.n_ranks;
    g_autofree Header *headers = g_new(Header, n);
    g_autofree HpRankBuffer *out = g_new(HpRankBuffer, n);
    g_autofree HpRankBuffer *in = g_new(HpRankBuffer, n);
    for (size_t rank = 0; rank < n; rank++) {
        out[rank] = (HpRankBuffer){&own, sizeof own};
        in[rank] = (HpRankBuffer){&headers[rank], sizeof own};
    }
    cluster.exchange(out, in);

    bool has_failed = false;
    for (size_t rank = 0; rank < n; rank++)
        has_failed |= headers[rank].code >= 0;
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(g_free);
    for (size_t rank = 0; rank < n; rank++) {
        bool sends = has_failed ? own.code >= 0 : !to_leader || rank == 0;
        bool receives = has_failed ? headers[rank].code >= 0 : !to_leader || hp_is_leader();
        size_t size_bytes = receives ? headers[rank].size_bytes : 0;
        out[rank] = (HpRankBuffer){(void *)part, sends ? own.size_bytes : 0};
        in[rank] = (HpRankBuffer){g_malloc0(size_bytes + 1), size_bytes};
        g_ptr_array_add(parts, in[rank].data);
    }
    cluster.exchange(out, in);
    note_failure(headers, parts);
    return has_failed ? NULL : g_steal_pointer(&parts);
}

static GPtrArray *gather(const void *part, size_t size_bytes, bool to_leader)
{
    return is_alone() ? NULL : meet((Header){size_bytes, .code = -1}, part, to_leader);
}

void hp_cluster_exchange(const HpRankBuffer *out, const HpRankBuffer *in)
{
    g_autoptr(GPtrArray) present = gather(NULL, 0, false);
    if (present)
        cluster.exchange(out, in);
    else if (in[cluster.rank].size_bytes > 0)
        memcpy(in[cluster.rank].data, out[cluster.rank].data, in[cluster.rank].size_bytes);
}

/* ---- Numbers ---- */

void hp_cluster_sum(double *values, size_t n)
{
    g_autoptr(GPtrArray) parts = gather(values, n * sizeof *values, false);
    for (size_t rank = 0; parts && rank < parts->len; rank++)
        for (size_t i = 0; i < n; i++)
            values[i] = (rank ? values[i] : 0) + ((const double *)parts->pdata[rank])[i];
}

size_t hp_cluster_count(size_t own, size_t *before)
{
    g_autoptr(GPtrArray) parts = gather(&own, sizeof own, false);
    size_t total = own, earlier = 0;
    for (size_t rank = 0; parts && rank < parts->len; rank++) {
        size_t theirs = *(const size_t *)parts->pdata[rank];
        total += rank != cluster.rank ? theirs : 0;
        earlier += rank < cluster.rank ? theirs : 0;
    }
    if (before)
        *before = earlier;
    return total;
}

bool hp_cluster_any(bool own)
{
    return hp_cluster_count(own, NULL) > 0;
}

/* ---- JSON ---- */

/* A list of each rank's value, or of this rank's alone. */
static json_t *gather_values(const json_t *own, bool to_leader)
{
    g_autofree char *text = is_alone() ? NULL : json_dumps(own, JSON_COMPACT | JSON_ENCODE_ANY);
    g_autoptr(GPtrArray) parts = text ? gather(text, strlen(text), to_leader) : NULL;
    if (!parts || (to_leader && !hp_is_leader()))
        return json_pack("[O]", own);
    json_t *values = json_array();
    for (size_t rank = 0; rank < parts->len; rank++)
        json_array_append_new(values, json_loads(parts->pdata[rank], JSON_DECODE_ANY, NULL));
    return values;
}

static void merge(json_t *sum, json_t *part)
{
    if (json_is_integer(sum))
        json_integer_set(sum, json_integer_value(sum) + json_integer_value(part));
    else if (json_is_real(sum))
        json_real_set(sum, json_real_value(sum) + json_real_value(part));
    else if (json_is_array(sum))
        json_array_extend(sum, part);
    for (void *at = json_object_iter(part); at; at = json_object_iter_next(part, at)) {
        json_t *known = json_object_get(sum, json_object_iter_key(at));
        if (known)
            merge(known, json_object_iter_value(at));
        else
            json_object_set(sum, json_object_iter_key(at), json_object_iter_value(at));
    }
}

static json_t *merge_take(json_t *own, bool to_leader)
{
    g_autoptr(json_t) values = gather_values(own, to_leader);
    json_decref(own);
    json_t *sum = json_incref(json_array_get(values, 0));
    for (size_t rank = 1; rank < json_array_size(values); rank++)
        merge(sum, json_array_get(values, rank));
    return sum;
}

json_t *hp_cluster_merge_take(json_t *own)
{
    return merge_take(own, false);
}

json_t *hp_cluster_collect_take(json_t *own)
{
    return merge_take(own, true);
}

/* Describes the first key of `keys` under which two objects differ, as a new string; else NULL. */
static char *difference_dup(json_t *keys, const json_t *first, const json_t *second)
{
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
        const char *key = json_object_iter_key(at);
        json_t *a = json_object_get(first, key), *b = json_object_get(second, key);
        if (json_equal(a, b))
            continue;
        if (json_is_object(a) && json_is_object(b)) {
            char *inner = difference_dup(a, a, b);
            return inner ? inner : difference_dup(b, a, b);
        }
        g_autofree char *a_text = json_dumps(a ? a : json_null(), JSON_ENCODE_ANY);
        g_autofree char *b_text = json_dumps(b ? b : json_null(), JSON_ENCODE_ANY);
        return g_strdup_printf("%s is %.200s and %.200s", key, a_text, b_text);
    }
    return NULL;
}

bool hp_cluster_check_same(const json_t *own, const char *what, GError **error)
{
    g_autoptr(json_t) values = gather_values(own, false);
    json_t *first = json_array_get(values, 0);
    for (size_t rank = 1; rank < json_array_size(values); rank++) {
        g_autofree char *difference = difference_dup(first, first, json_array_get(values, rank));
        if (difference)
            return hp_fail(error, HP_ERROR_USAGE, "ranks 0 and %zu have different %s: %s", rank,
                           what, difference);
    }
    return hp_cluster_check(error);
}

/* ---- Failure ---- */

bool hp_cluster_check(GError **error)
{
    if (failure)
        g_propagate_error(error, g_error_copy(failure));
    return !failure;
}

static bool settle(bool ok, bool leaves, GError **error)
{
    if (cluster.n_ranks == 1)
        return ok;
    if (!failure) {
        const char *message = ok ? "" : (*error)->message;
        int32_t code = ok ? -1 : (*error)->domain == HP_ERROR ? (*error)->code : HP_ERROR_IO;
        g_autoptr(GPtrArray) parts = meet((Header){strlen(message), code, leaves}, message, false);
    }
    g_clear_error(error);
    ok = hp_cluster_check(error);
    if (!is_final)
        g_clear_error(&failure);
    return ok;
}

bool hp_cluster_regroup(bool ok, GError **error)
{
    return settle(ok, false, error);
}

bool hp_cluster_leave(bool ok, GError **error)
{
    return settle(ok, true, error);
}
