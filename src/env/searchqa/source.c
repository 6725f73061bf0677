#include "env/searchqa/source.h"

#include "env/data/archive.h"

HpQaSource *hp_qa_source_new(const char *path, GError **error)
{
    char **names = hp_archive_list_new(path, error);
    if (!names)
        return NULL;
    HpQaSource source = {g_strdup(path), g_file_test(path, G_FILE_TEST_IS_DIR), names};
    return g_memdup2(&source, sizeof source);
}

void hp_qa_source_free(HpQaSource *source)
{
    if (!source)
        return;
    g_free(source->path);
    g_strfreev(source->names);
    g_free(source);
}

/* The file on disk that holds `name`. */
static char *holder_dup(const HpQaSource *source, const char *name)
{
    return g_build_filename(source->path, source->is_folder ? name : NULL, NULL);
}

bool hp_qa_source_read(const HpQaSource *source, const char *name, HpLineHandler handler,
                       void *data, GError **error)
{
    g_autofree char *holder = holder_dup(source, name);
    g_autoptr(HpStream) stream = hp_stream_open(holder, source->is_folder ? NULL : name, error);
    return stream && hp_lines_read_stream(stream, handler, data, error);
}

bool hp_qa_source_stamp(const HpQaSource *source, const char *name, uint64_t *stamp, GError **error)
{
    g_autofree char *holder = holder_dup(source, name);
    return hp_stamp_file(holder, stamp, error);
}

char *hp_qa_id_dup(const json_t *value)
{
    if (json_is_integer(value))
        return g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    return json_string_length(value) ? g_strdup(json_string_value(value)) : NULL;
}
