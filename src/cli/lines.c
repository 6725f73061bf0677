#include "cli/lines.h"

#include "cli/command.h"

typedef struct {
    HpLineHandler handler;
    void *data;
} Reader;

static bool handle(void *data, const GString *line, size_t number, GError **error)
{
    const Reader *reader = data;
    return reader->handler(reader->data, line, number, error) && hp_flush_results(error);
}

bool hp_read_lines(HpLineHandler handler, void *data, const bool *done, GError **error)
{
    return hp_flush_results(error) &&
           hp_lines_read(stdin, "standard input", handle, &(Reader){handler, data}, done, error);
}
