#include "base/lines.h"

#include <errno.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool read_line(FILE *file, GString *line, GError **error)
{
    g_string_truncate(line, 0);
    for (int byte = 0; (byte = getc_unlocked(file)) != EOF && byte != '\n';) {
        if (line->len == HP_MAX_LINE_BYTES)
            return hp_fail(error, HP_ERROR_LIMIT, "a line may hold at most %d bytes",
                           HP_MAX_LINE_BYTES);
        g_string_append_c(line, (char)byte);
    }
    if (ferror(file))
        return hp_fail(error, HP_ERROR_IO, "%s", g_strerror(errno));
    if (g_str_has_prefix(line->str, "\xff\xfe") || g_str_has_prefix(line->str, "\xfe\xff"))
        return hp_fail(error, HP_ERROR_INPUT, "this is UTF-16; save it as UTF-8");
    if (g_str_has_prefix(line->str, BYTE_ORDER_MARK))
        g_string_erase(line, 0, strlen(BYTE_ORDER_MARK));
    if (line->len && line->str[line->len - 1] == '\r')
        g_string_truncate(line, line->len - 1);
    return true;
}

bool hp_lines_read(FILE *file, const char *name, HpLineHandler handler, void *data,
                   const bool *done, GError **error)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t number = 1; !feof(file) && !(done && *done); number++) {
        if (!read_line(file, line, error) ||
            (strspn(line->str, " \t\r") < line->len && !handler(data, line, number, error))) {
            g_prefix_error(error, "%s, line %zu: ", name, number);
            return false;
        }
    }
    return true;
}

typedef struct {
    HpStream *stream;
    GError *error;
} Source;

static ssize_t read_source(void *data, char *buffer, size_t size_bytes)
{
    Source *source = data;
    return hp_stream_read(source->stream, buffer, size_bytes, &source->error);
}

bool hp_lines_read_file(const char *path, HpLineHandler handler, void *data, GError **error)
{
    if (access(path, R_OK) != 0)
        return hp_fail(error, HP_ERROR_IO, "cannot read %s: %s", path, g_strerror(errno));
    g_autoptr(HpStream) stream = hp_stream_open(path, NULL, error);
    return stream && hp_lines_read_stream(stream, handler, data, error);
}

bool hp_lines_read_stream(HpStream *stream, HpLineHandler handler, void *data, GError **error)
{
    Source source = {.stream = stream};
    FILE *file = fopencookie(&source, "r", (cookie_io_functions_t){.read = read_source});
    bool read = hp_lines_read(file, hp_stream_get_name(stream), handler, data, NULL, error);
    fclose(file);
    if (source.error) {
        g_clear_error(error);
        g_propagate_error(error, source.error);
    }
    return read;
}

json_t *hp_line_parse(const GString *line, GError **error)
{
    if (line->str[strspn(line->str, " \t")] == '[') {
        g_set_error(
            error, HP_ERROR, HP_ERROR_INPUT,
            "expected a JSON object on each line, not a list; jq -c '.[]' turns one into lines");
        return NULL;
    }
    g_autoptr(GError) fault = NULL;
    json_t *object = hp_json_parse_with(line->str, line->len, HP_JSON_PYTHON, &fault);
    if (!object && strstr(line->str, "}\r{"))
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "its lines end in CR; save it with LF or CRLF");
    else if (!object)
        g_propagate_error(error, g_steal_pointer(&fault));
    return object;
}
