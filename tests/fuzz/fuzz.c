#include "fuzz.h"

#include "support/support.h"

#include <fcntl.h>
#include <unistd.h>

static void seed_free(void *seed)
{
    g_string_free(seed, TRUE);
}

GPtrArray *hp_fuzz_seeds_new(const HpFuzzParser *parser)
{
    GPtrArray *seeds = g_ptr_array_new_with_free_func(seed_free);
    for (const char *const *quoted = parser->seeds; quoted && *quoted; quoted++) {
        GString *seed = g_string_new(*quoted);
        g_strdelimit(g_strdelimit(seed->str, "'", '"'), "`", '\'');
        g_ptr_array_add(seeds, seed);
    }
    if (parser->add_seeds)
        parser->add_seeds(seeds);
    return seeds;
}

bool hp_fuzz_check(const HpFuzzParser *parser, const char *data, size_t size_bytes)
{
    g_autofree char *copy = g_malloc0(size_bytes + 1);
    memcpy(copy, data, size_bytes);
    return parser->check(copy, size_bytes);
}

const char *hp_fuzz_folder(void)
{
    static char *folder;
    if (!folder)
        folder = hp_test_scratch_dir();
    return folder;
}

const char *hp_fuzz_write(const char *name, const void *data, size_t size_bytes)
{
    g_autofree char *path = g_build_filename(hp_fuzz_folder(), name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    if (strchr(name, '/'))
        g_assert_cmpint(g_mkdir_with_parents(folder, 0700), ==, 0);
    /* Emptying the file first would make some file systems flush it at each close. */
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    g_assert_cmpint(write(fd, data, size_bytes), ==, size_bytes);
    g_assert_cmpint(ftruncate(fd, (off_t)size_bytes), ==, 0);
    close(fd);
    return g_intern_string(path);
}

bool hp_fuzz_may_be_packed(const char *text)
{
    return !*text || !strchr("[{ \t\r\n\xef", *text);
}

void hp_fuzz_add_file(GPtrArray *seeds, const char *relative)
{
    g_autofree char *path = hp_test_source_path(relative), *text = NULL;
    gsize size = 0;
    g_assert_true(g_file_get_contents(path, &text, &size, NULL));
    g_assert_cmpuint(size, <=, HP_FUZZ_MAX_BYTES);
    g_ptr_array_add(seeds, g_string_new_len(text, (gssize)size));
}

bool hp_fuzz_outcome(bool ok, GError **error, const char *place)
{
    if (ok) {
        g_assert_no_error(*error);
        return true;
    }
    g_assert_nonnull(*error);
    const char *message = (*error)->message;
    if ((*error)->domain != HP_ERROR || !*message || (place && !strstr(message, place)))
        g_error("an unclear error: %s", message);
    g_clear_error(error);
    return false;
}

void hp_fuzz_assert_same(const json_t *actual, const json_t *expected)
{
    if (actual != expected && !json_equal(actual, expected))
        g_error("%s should be %s", actual ? json_dumps(actual, JSON_ENCODE_ANY) : "nothing",
                expected ? json_dumps(expected, JSON_ENCODE_ANY) : "nothing");
}
