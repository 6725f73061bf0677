/* Models by hub name, in huggingface_hub's cache layout. Under models--OWNER--MODEL, blobs/ETAG
 * holds a file's bytes, snapshots/COMMIT/FILE links to them, and refs/main names the commit. An
 * empty .no_exist/COMMIT/FILE says that the commit has no such file. */
#include "model/hub.h"

#include "base/file.h"
#include "chat/template.h"
#include "model/config.h"
#include "model/download.h"
#include "model/retry.h"
#include "model/shards.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/file.h>
#include <unistd.h>

enum { HTTP_OK = 200, HTTP_UNAUTHORIZED = 401, HTTP_FORBIDDEN = 403, HTTP_NOT_FOUND = 404 };

typedef struct {
    const char *name;
    bool required;
} SmallFile;

/* Each list ends with a zeroed row. */
static const SmallFile model_files[] = {
    {"config.json", true},
    {"generation_config.json", false},
    {"tokenizer.json", true},
    {"tokenizer_config.json", true},
    {"chat_template.jinja", false},
    {"special_tokens_map.json", false},
    {0},
};
static const SmallFile adapter_files[] = {
    {HP_ADAPTER_CONFIG_FILE, true},
    {"tokenizer_config.json", false},
    {"chat_template.jinja", false},
    {0},
};

typedef struct {
    const char *name, *chat_format;
    HpProgress progress;
    char *endpoint, *token;
    char *folder, *locks;
    char *commit; /* NULL until known */
} Repo;

static void repo_clear(Repo *repo)
{
    g_free(repo->endpoint);
    g_free(repo->token);
    g_free(repo->folder);
    g_free(repo->locks);
    g_free(repo->commit);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Repo, repo_clear)

static bool matches(const char *pattern, const char *text)
{
    return text && g_regex_match_simple(pattern, text, G_REGEX_DOLLAR_ENDONLY | G_REGEX_RAW, 0);
}

bool hp_hub_is_name(const char *name)
{
    return matches(
        "^(?!.*(--|\\.\\.))([A-Za-z0-9_][A-Za-z0-9_.-]{0,95}/)?[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}$",
        name);
}

static bool is_commit(const char *text)
{
    return matches("^[0-9a-f]{40}$", text);
}

/* ---- Settings ---- */

static const char *setting(const char *variable)
{
    const char *value = g_getenv(variable);
    return value && *value ? value : NULL;
}

/* The path in a variable, with ~ expanded, or else parent/child. */
static char *path_setting_dup(const char *variable, const char *parent, const char *child)
{
    const char *value = setting(variable);
    if (!value)
        return g_build_filename(parent, child, NULL);
    return g_str_has_prefix(value, "~/") ? g_build_filename(g_get_home_dir(), value + 2, NULL)
                                         : g_canonicalize_filename(value, NULL);
}

/* A short file's text without the white space around it, or NULL. */
static char *word_load(const char *path)
{
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : NULL;
}

static Repo repo_from_settings(const char *name, HpProgress progress)
{
    g_autofree char *home = path_setting_dup("HF_HOME", g_get_user_cache_dir(), "huggingface");
    g_autofree char *cache = path_setting_dup("HF_HUB_CACHE", home, "hub");
    g_autofree char *token_path = path_setting_dup("HF_TOKEN_PATH", home, "token");
    g_autoptr(GString) entry = g_string_new("models/");
    g_string_replace(g_string_append(entry, name), "/", "--", 0);
    const char *endpoint = setting("HF_ENDPOINT"), *token = setting("HF_TOKEN");
    Repo repo = {
        .name = name,
        .progress = progress,
        .endpoint = g_strdup(endpoint ? endpoint : "https://huggingface.co"),
        .token = token ? g_strstrip(g_strdup(token)) : word_load(token_path),
        .folder = g_build_filename(cache, entry->str, NULL),
        .locks = g_build_filename(cache, ".locks", entry->str, NULL),
    };
    if (repo.token && !*repo.token)
        g_clear_pointer(&repo.token, g_free);
    return repo;
}

/* ---- The cache ---- */

static char *snapshot_path(const Repo *repo, const char *file)
{
    return g_build_filename(repo->folder, "snapshots", repo->commit, file, NULL);
}

static bool has_file(const Repo *repo, const char *file)
{
    g_autofree char *path = snapshot_path(repo, file);
    return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

static char *absence_path(const Repo *repo, const char *file)
{
    return g_build_filename(repo->folder, ".no_exist", repo->commit, file, NULL);
}

/* huggingface_hub marks a file that it asked for in vain, and keeps the list of a commit's files
 * when it has downloaded a snapshot. */
static bool is_known_absent(const Repo *repo, const char *file)
{
    g_autofree char *mark = absence_path(repo, file);
    if (g_file_test(mark, G_FILE_TEST_EXISTS))
        return true;
    g_autofree char *path = g_strconcat(repo->folder, "/trees/", repo->commit, ".json", NULL);
    g_autoptr(json_t) tree = hp_json_load(path, 0, NULL);
    const json_t *files = json_object_get(tree, "files");
    return json_object_size(files) > 0 && !json_object_get(files, file);
}

static bool has_adapter(const Repo *repo)
{
    return has_file(repo, HP_ADAPTER_CONFIG_FILE) && has_file(repo, HP_ADAPTER_WEIGHTS_FILE);
}

static bool has_model(const Repo *repo)
{
    for (const SmallFile *file = model_files; file->name; file++)
        if (file->required && !has_file(repo, file->name))
            return false;
    if (has_file(repo, HP_WEIGHTS_FILE))
        return true;
    g_autofree char *index = snapshot_path(repo, HP_INDEX_FILE);
    g_autoptr(HpShards) shards = hp_shards_load(index, NULL);
    for (guint i = 0; shards && i < shards->files->len; i++)
        if (!has_file(repo, shards->files->pdata[i]))
            return false;
    return shards != NULL;
}

static bool fail_to_write(const char *path, GError **error)
{
    return hp_fail(error, HP_ERROR_IO, "cannot write %s: %s", path, g_strerror(errno));
}

static bool make_parent(const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    return g_mkdir_with_parents(parent, 0777) == 0 || fail_to_write(parent, error);
}

/* Downloads a blob unless it is there, under the lock that huggingface_hub takes for it, and links
 * the snapshot's file to it. */
static bool store(const Repo *repo, const HpDownload *download, const char *etag, GError **error)
{
    g_autofree char *lock_path = g_strconcat(repo->locks, "/", etag, ".lock", NULL);
    g_autofree char *blob = g_build_filename(repo->folder, "blobs", etag, NULL);
    g_autofree char *link_path = snapshot_path(repo, download->title);
    g_autofree char *target = g_build_filename("..", "..", "blobs", etag, NULL);
    if (!make_parent(lock_path, error) || !make_parent(blob, error) ||
        !make_parent(link_path, error))
        return false;
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0)
        return fail_to_write(lock_path, error);
    bool ok =
        (flock(lock, LOCK_EX) == 0 || fail_to_write(lock_path, error)) &&
        (g_file_test(blob, G_FILE_TEST_EXISTS) || hp_download(download, blob, error)) &&
        (symlink(target, link_path) == 0 || errno == EEXIST || fail_to_write(link_path, error));
    close(lock);
    return ok;
}

/* ---- The hub ---- */

static char *url_new(const Repo *repo, const char *file)
{
    g_autofree char *escaped = g_uri_escape_string(file, NULL, FALSE);
    return g_build_path("/", repo->endpoint, repo->name, "resolve",
                        repo->commit ? repo->commit : "main", escaped, NULL);
}

static bool check_status(const Repo *repo, const HpHttpResponse *head, GError **error)
{
    /* The hub has described the file. Its storage need not answer a HEAD. */
    if (hp_http_header(head, "x-linked-size"))
        return true;
    long status = head->status;
    if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
        return hp_fail(error, HP_ERROR_IO,
                       "HTTP status %ld: the name is misspelt, or the model is private or gated "
                       "and %s",
                       status, repo->token ? "the token gives no access" : "needs HF_TOKEN");
    if (status == HTTP_NOT_FOUND)
        return hp_fail(error, HP_ERROR_IO, "HTTP status 404: the hub has no such model or file");
    return status == HTTP_OK || hp_fail(error, HP_ERROR_IO, "HTTP status %ld", status);
}

/* The hub describes a large file in headers of its own, and then redirects to its storage. */
static const char *file_header(const HpHttpResponse *head, const char *linked, const char *plain)
{
    const char *value = hp_http_header(head, linked);
    return value ? value : hp_http_header(head, plain);
}

static bool fetch_described(Repo *repo, const char *file, const HpHttpResponse *head,
                            GError **error)
{
    const char *commit = hp_http_header(head, "x-repo-commit");
    const char *quoted = file_header(head, "x-linked-etag", "etag");
    const char *size = file_header(head, "x-linked-size", "content-length");
    /* Both become file names. */
    if (!matches("^(W/)?\"?[A-Za-z0-9_][A-Za-z0-9_-]{0,127}\"?$", quoted) ||
        (!repo->commit && !is_commit(commit)))
        return hp_fail(error, HP_ERROR_INPUT,
                       "the answer lacks a usable ETag or X-Repo-Commit: is HF_ENDPOINT a hub?");
    if (!repo->commit)
        repo->commit = g_strdup(commit);
    g_autofree char *etag = g_strdup(g_str_has_prefix(quoted, "W/") ? quoted + 2 : quoted);
    g_strstrip(g_strdelimit(etag, "\"", ' '));
    g_autofree char *url = url_new(repo, file);
    HpDownload download = {
        .url = url,
        .token = repo->token,
        .title = file,
        .size_bytes = size ? g_ascii_strtoull(size, NULL, 10) : 0,
        .sha256 = matches("^[0-9a-f]{64}$", etag) ? etag : NULL,
        .progress = repo->progress,
    };
    return store(repo, &download, etag, error);
}

/* The hub also answers 404 for a commit or a model that is gone, and then says so in this header. A
 * cache that can't be written only means asking again. */
static void mark_absent(const Repo *repo, const char *file, const HpHttpResponse *head)
{
    const char *code = hp_http_header(head, "x-error-code");
    g_autofree char *mark = absence_path(repo, file);
    if ((!code || g_str_equal(code, "EntryNotFound")) && make_parent(mark, NULL))
        g_file_set_contents(mark, "", 0, NULL);
}

static HpHttpResponse *ask_about(const Repo *repo, const char *file, GError **error)
{
    g_autofree char *url = url_new(repo, file);
    return hp_hub_send(&(HpHttpRequest){.url = url, .token = repo->token}, error);
}

/* `head` is NULL if asking about the file has failed with *error. */
static bool fetch_as_answered(Repo *repo, const char *file, bool required,
                              const HpHttpResponse *head, GError **error)
{
    if (head && head->status == HTTP_NOT_FOUND && !required) {
        mark_absent(repo, file, head);
        return true;
    }
    if (head && check_status(repo, head, error) && fetch_described(repo, file, head, error))
        return true;
    g_prefix_error(error, "cannot download %s of %s: ", file, repo->name);
    return false;
}

/* The first file, which is required, fixes the commit, so that a push to the hub can't mix two
 * revisions. */
static bool fetch_file(Repo *repo, const char *file, bool required, GError **error)
{
    if (repo->commit && has_file(repo, file))
        return true;
    g_autoptr(HpHttpResponse) head = ask_about(repo, file, error);
    return fetch_as_answered(repo, file, required, head, error);
}

static bool fetch_weights(Repo *repo, GError **error)
{
    if (!fetch_file(repo, HP_WEIGHTS_FILE, false, error))
        return false;
    if (has_file(repo, HP_WEIGHTS_FILE))
        return true;
    if (!fetch_file(repo, HP_INDEX_FILE, false, error))
        return false;
    if (!has_file(repo, HP_INDEX_FILE))
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "%s has no weights in safetensors", repo->name);
    g_autofree char *index = snapshot_path(repo, HP_INDEX_FILE);
    g_autoptr(HpShards) shards = hp_shards_load(index, error);
    for (guint i = 0; shards && i < shards->files->len; i++)
        if (!fetch_file(repo, shards->files->pdata[i], true, error))
            return false;
    return shards != NULL;
}

static bool check_template(const Repo *repo, GError **error)
{
    g_autofree char *folder = snapshot_path(repo, NULL);
    g_autoptr(HpTemplate) template = hp_template_load(folder, repo->chat_format, error);
    return template;
}

static bool fetch_small_files(Repo *repo, const SmallFile *files, GError **error)
{
    for (const SmallFile *file = files; file->name; file++)
        if (!fetch_file(repo, file->name, file->required, error))
            return false;
    return true;
}

/* An unknown architecture or a broken template is refused before gigabytes of weights arrive. */
static bool fetch_model(Repo *repo, GError **error)
{
    if (!fetch_file(repo, "config.json", true, error))
        return false;
    g_autofree char *config = snapshot_path(repo, "config.json");
    return hp_model_config_read(config, &(HpModelConfig){0}, error) &&
           fetch_small_files(repo, model_files, error) && check_template(repo, error) &&
           fetch_weights(repo, error);
}

static bool fetch_adapter(Repo *repo, GError **error)
{
    return fetch_file(repo, HP_ADAPTER_CONFIG_FILE, true, error) &&
           fetch_small_files(repo, adapter_files, error) &&
           fetch_file(repo, HP_ADAPTER_WEIGHTS_FILE, true, error);
}

static bool check_online(const Repo *repo, GError **error)
{
    if (matches("^(?i:1|on|yes|true)$", setting("HF_HUB_OFFLINE")))
        return hp_fail(error, HP_ERROR_IO, "%s is not cached in %s, and HF_HUB_OFFLINE is set",
                       repo->name, repo->folder);
    if (repo->token && !matches("^[!-~]+$", repo->token))
        return hp_fail(error, HP_ERROR_INPUT, "the hub token has spaces or control characters");
    return true;
}

/* Another program may have cached the weights without an optional file, such as the chat template.
 * Where the hub can't be asked, the cache is taken as it is, as transformers takes it. */
static bool fetch_overlooked(Repo *repo, const SmallFile *files, GError **error)
{
    for (const SmallFile *file = files; file->name; file++) {
        if (has_file(repo, file->name) || is_known_absent(repo, file->name))
            continue;
        g_autoptr(HpHttpResponse) head =
            check_online(repo, NULL) ? ask_about(repo, file->name, NULL) : NULL;
        if (!head || head->status == HTTP_UNAUTHORIZED || head->status == HTTP_FORBIDDEN)
            return true;
        if (!fetch_as_answered(repo, file->name, false, head, error)) {
            g_prefix_error(error, "the cache may be incomplete (HF_HUB_OFFLINE=1 accepts it): ");
            return false;
        }
    }
    return true;
}

static char *snapshot_find(Repo *repo, const SmallFile *files, bool (*has_required)(const Repo *),
                           bool (*fetch)(Repo *, GError **), GError **error)
{
    g_assert(hp_hub_is_name(repo->name));
    g_autofree char *ref = g_build_filename(repo->folder, "refs", "main", NULL);
    repo->commit = word_load(ref);
    if (is_commit(repo->commit) && has_required(repo))
        return fetch_overlooked(repo, files, error) ? snapshot_path(repo, NULL) : NULL;
    g_clear_pointer(&repo->commit, g_free);
    bool ok = check_online(repo, error) && fetch(repo, error) &&
              hp_write_file(ref, repo->commit, strlen(repo->commit), error);
    return ok ? snapshot_path(repo, NULL) : NULL;
}

char *hp_hub_fetch(const char *name, const char *chat_format, HpProgress progress, GError **error)
{
    g_auto(Repo) repo = repo_from_settings(name, progress);
    repo.chat_format = chat_format;
    return snapshot_find(&repo, model_files, has_model, fetch_model, error);
}

char *hp_hub_fetch_adapter(const char *name, HpProgress progress, GError **error)
{
    g_auto(Repo) repo = repo_from_settings(name, progress);
    return snapshot_find(&repo, adapter_files, has_adapter, fetch_adapter, error);
}
