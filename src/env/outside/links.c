#include "env/outside/links.h"

#include "base/child.h"
#include "base/secrets.h"
#include "chat/calls.h"

#include <pthread.h>

enum { SHUTDOWN_SECONDS = 2, MAX_PAUSE_MS = 500, EXCERPT_BYTES = 300 };

struct HpLinks {
    const HpLinkOps *ops;
    void *peer;
    double timeout_seconds;
    pthread_mutex_t lock; /* for the rest */
    GPtrArray *idle;
    size_t n_links;
    double start_seconds; /* that the very first answer took */
};

HpLinks *hp_links_new(const HpLinkOps *ops, void *peer, double timeout_seconds)
{
    HpLinks *links = g_new(HpLinks, 1);
    *links = (HpLinks){ops, peer, timeout_seconds, .idle = g_ptr_array_new()};
    pthread_mutex_init(&links->lock, NULL);
    return links;
}

static void link_free(HpLinks *links, HpLink *link, int64_t deadline)
{
    links->ops->close(link->line, deadline);
    json_decref(link->reset);
    g_free(link);
}

void hp_links_free(HpLinks *links)
{
    for (size_t i = 0; links->ops->hang_up && i < links->idle->len; i++)
        links->ops->hang_up(((HpLink *)links->idle->pdata[i])->line);
    int64_t deadline = hp_deadline_in(SHUTDOWN_SECONDS);
    for (size_t i = 0; i < links->idle->len; i++)
        link_free(links, links->idle->pdata[i], deadline);
    g_ptr_array_unref(links->idle);
    links->ops->peer_free(links->peer);
    pthread_mutex_destroy(&links->lock);
    g_free(links);
}

/* Returns the new count. */
static size_t count(HpLinks *links, int change)
{
    pthread_mutex_lock(&links->lock);
    size_t n_links = links->n_links += (size_t)change;
    pthread_mutex_unlock(&links->lock);
    return n_links;
}

static HpLink *link_new(HpLinks *links, GError **error)
{
    HpLink link = {.line = links->ops->connect(links->peer, links->timeout_seconds, error)};
    if (!link.line)
        return NULL;
    count(links, 1);
    return g_memdup2(&link, sizeof link);
}

static HpLink *take_idle(HpLinks *links)
{
    pthread_mutex_lock(&links->lock);
    size_t n_idle = links->idle->len;
    HpLink *link = n_idle ? g_ptr_array_steal_index(links->idle, n_idle - 1) : NULL;
    pthread_mutex_unlock(&links->lock);
    return link;
}

HpLink *hp_links_take(HpLinks *links, GError **error)
{
    int64_t deadline = hp_deadline_in(links->timeout_seconds);
    for (gulong pause_ms = 5;; pause_ms = MIN(2 * pause_ms, MAX_PAUSE_MS)) {
        g_autoptr(GError) fault = NULL;
        HpLink *link = take_idle(links);
        if (link || (link = link_new(links, &fault)))
            return link;
        if (fault->code != HP_ERROR_SERVICE || g_get_monotonic_time() > deadline) {
            g_set_error_literal(error, HP_ERROR, HP_ERROR_IO, fault->message);
            return NULL;
        }
        g_usleep(pause_ms * 1000);
    }
}

void hp_links_give_back(HpLinks *links, HpLink *link)
{
    pthread_mutex_lock(&links->lock);
    g_ptr_array_add(links->idle, link);
    pthread_mutex_unlock(&links->lock);
}

void hp_links_drop(HpLinks *links, HpLink *link, GError **error)
{
    if (error && *error && links->ops->explain)
        links->ops->explain(link->line, *error);
    bool is_well = error && g_error_matches(*error, HP_ERROR, HP_ERROR_SERVICE);
    if (is_well && links->ops->hang_up)
        links->ops->hang_up(link->line);
    link_free(links, link, is_well ? hp_deadline_in(SHUTDOWN_SECONDS) : 0);
    count(links, -1);
}

size_t hp_links_reserve(HpLinks *links, size_t wanted)
{
    for (HpLink *link = NULL; count(links, 0) < wanted && (link = link_new(links, NULL));)
        hp_links_give_back(links, link);
    return count(links, 0);
}

/* Programs that start together share the processors, so each gets time for those before it. */
static json_t *ask_first(HpLinks *links, HpLink *link, const json_t *request, GError **error)
{
    pthread_mutex_lock(&links->lock);
    double extra_seconds = links->start_seconds * (double)links->n_links;
    pthread_mutex_unlock(&links->lock);
    int64_t start = g_get_monotonic_time();
    json_t *reply =
        links->ops->ask(link->line, request, links->timeout_seconds + extra_seconds, error);
    pthread_mutex_lock(&links->lock);
    if (reply && links->start_seconds == 0)
        links->start_seconds = (double)(g_get_monotonic_time() - start) / G_USEC_PER_SEC;
    pthread_mutex_unlock(&links->lock);
    link->is_used = reply != NULL;
    return reply;
}

json_t *hp_links_ask(HpLinks *links, HpLink *link, const json_t *request, GError **error)
{
    g_autoptr(json_t) reply =
        link->is_used ? links->ops->ask(link->line, request, links->timeout_seconds, error)
                      : ask_first(links, link, request, error);
    const json_t *fault = json_object_get(reply, "error");
    if (!fault || json_is_null(fault))
        return g_steal_pointer(&reply);
    g_autofree char *spelt = json_is_string(fault) ? NULL : hp_json_spaced_dup(fault);
    g_autofree char *excerpt = hp_excerpt_dup(spelt ? spelt : json_string_value(fault));
    g_set_error(error, HP_ERROR, HP_ERROR_SERVICE, "answered with the error: %s", excerpt);
    return NULL;
}

char *hp_excerpt_dup(const char *text)
{
    g_autofree char *masked = hp_secrets_mask_dup(text); /* before a cut can split one */
    size_t size = strnlen(masked, EXCERPT_BYTES);
    g_autofree char *valid = g_utf8_make_valid(masked, (gssize)size);
    return g_strconcat(valid, masked[size] ? "..." : "", NULL);
}
