#include "chat/log.h"

#include "base/stream.h"
#include "chat/calls.h"
#include "chat/records.h"
#include "chat/spans.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { MAX_TOOLS_BYTES = 8 << 20, JSON_FLAGS = HP_JSON_PYTHON | HP_JSON_EXACT };

struct HpLog {
    HpRecords *records;
    HpLogOptions options;
    json_t *tools;
    HpLogTotals *totals;
    bool fetches;
    int file; /* the log's own, if a record can be read again there; else -1 */
    /* Copies of the records that can't, as in a compressed file. It has no name, and is made when
     * it is first needed. */
    FILE *scratch;
};

/* The list may stand alone, or under "tools", as in a request or in what an MCP server lists. */
static json_t *tools_load(const char *path, GError **error)
{
    if (access(path, R_OK) != 0) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "cannot read %s: %s", path, g_strerror(errno));
        return NULL;
    }
    g_autoptr(HpStream) stream = hp_stream_open(path, NULL, error);
    g_autoptr(GString) text = stream ? hp_stream_read_rest(stream, MAX_TOOLS_BYTES, error) : NULL;
    if (!text)
        return NULL;
    size_t skip = g_str_has_prefix(text->str, "\xef\xbb\xbf") ? 3 : 0;
    g_autoptr(json_t) file =
        hp_json_parse_with(text->str + skip, text->len - skip, JSON_FLAGS, error);
    json_t *list = json_is_object(file) ? json_object_get(file, "tools") : file;
    if (file && json_array_size(list) == 0)
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "expected a JSON list of tools");
    json_t *tools = json_array_size(list) > 0 ? hp_layouts_read_tools(list, error) : NULL;
    if (!tools)
        g_prefix_error(error, "%s: ", path);
    return tools;
}

HpLog *hp_log_open(const char *path, const char *tools_path, HpLogOptions options, GError **error)
{
    g_autoptr(HpLog) log = g_new(HpLog, 1);
    *log = (HpLog){.options = options, .totals = hp_log_totals_new(), .fetches = path, .file = -1};
    log->options.tools = log->tools = tools_path ? tools_load(tools_path, error) : NULL;
    if (tools_path && !log->tools)
        return NULL;
    log->records = hp_records_open(path, error);
    if (!log->records)
        return NULL;
    if (path && hp_records_can_seek(log->records))
        log->file = open(path, O_RDONLY | O_CLOEXEC);
    return g_steal_pointer(&log);
}

void hp_log_free(HpLog *log)
{
    if (!log)
        return;
    if (log->scratch)
        fclose(log->scratch);
    if (log->file >= 0)
        close(log->file);
    hp_records_free(log->records);
    json_decref(log->tools);
    hp_log_totals_free(log->totals);
    g_free(log);
}

const char *hp_log_get_name(const HpLog *log)
{
    return hp_records_get_name(log->records);
}

const char *hp_log_get_unit(const HpLog *log)
{
    return hp_records_get_unit(log->records);
}

HpLogTotals *hp_log_get_totals(const HpLog *log)
{
    return log->totals;
}

json_t *hp_log_report_new(const HpLog *log)
{
    return hp_log_totals_report_new(log->totals, hp_log_get_unit(log));
}

bool hp_log_check_skipped(const HpLog *log, GError **error)
{
    return hp_log_totals_check(log->totals, hp_log_get_name(log), hp_log_get_unit(log), error);
}

/* ---- Reading through ---- */

static bool keep_copy(HpLog *log, const char *text, size_t size_bytes, HpLogPlace *place,
                      GError **error)
{
    if (!log->fetches)
        return true;
    if (!log->scratch) {
        g_autofree char *path = NULL;
        int file = g_file_open_tmp("hairpin-log-XXXXXX", &path, error);
        if (file < 0)
            return false;
        unlink(path);
        log->scratch = fdopen(file, "w+");
    }
    *place =
        (HpLogPlace){(uint64_t)ftello(log->scratch), (uint32_t)size_bytes, place->number, true};
    return (fwrite(text, 1, size_bytes, log->scratch) == size_bytes && fflush(log->scratch) == 0) ||
           hp_fail(error, HP_ERROR_IO, "cannot unpack %s into %s: %s", hp_log_get_name(log),
                   g_get_tmp_dir(), g_strerror(errno));
}

static void skip(HpLog *log, const HpLogVisitor *visitor, size_t number, const char *fault)
{
    hp_log_totals_add_fault(log->totals, number, fault);
    if (visitor->skipped)
        visitor->skipped(visitor->data, number, fault);
}

static void visit(HpLog *log, const HpLogVisitor *visitor, json_t *record, HpLogPlace place)
{
    g_autoptr(GError) fault = NULL;
    g_auto(HpLogEntry) entry = {.place = place};
    if (hp_layouts_read(record, &log->options, &entry, &fault) &&
        visitor->accept(visitor->data, &entry, &fault))
        hp_log_totals_add_entry(log->totals, &entry);
    else
        skip(log, visitor, place.number, fault->message);
}

static bool visit_spans(HpLog *log, const HpLogVisitor *visitor, const json_t *spans,
                        HpLogPlace place, GError **error)
{
    for (size_t i = 0; i < json_array_size(spans); i++) {
        g_autofree char *text = hp_json_spaced_dup(json_array_get(spans, i));
        if (!keep_copy(log, text, strlen(text), &place, error))
            return false;
        visit(log, visitor, json_array_get(spans, i), place);
    }
    return true;
}

static bool visit_record(HpLog *log, const HpLogVisitor *visitor, HpRecord record, GError **error)
{
    g_autoptr(GError) fault = NULL;
    g_autoptr(json_t) value =
        record.fault ? NULL
                     : hp_json_parse_with(record.text->str, record.text->len, JSON_FLAGS, &fault);
    if (!value) {
        skip(log, visitor, record.number, fault ? fault->message : record.fault);
        return true;
    }
    HpLogPlace place = {record.offset, (uint32_t)record.text->len, (uint32_t)record.number, false};
    size_t n_others = 0;
    g_autoptr(json_t) spans = hp_spans_new(value, &n_others);
    hp_log_totals_count_as(log->totals, "span(s)",
                           "have no gen_ai.input.messages, and are left out", n_others);
    if (spans)
        return visit_spans(log, visitor, spans, place, error);
    if (log->file < 0 && !keep_copy(log, record.text->str, record.text->len, &place, error))
        return false;
    visit(log, visitor, value, place);
    return true;
}

bool hp_log_read(HpLog *log, HpLogVisitor visitor, GError **error)
{
    g_autoptr(GError) failure = NULL;
    HpRecord record;
    while (!(visitor.done && *visitor.done) && hp_records_next(log->records, &record, &failure))
        if (!visit_record(log, &visitor, record, error))
            return false;
    if (!failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

/* ---- Reading again ---- */

bool hp_log_fetch(const HpLog *log, HpLogPlace place, HpLogEntry *entry, GError **error)
{
    g_assert(log->fetches);
    g_autofree char *text = g_malloc(place.size_bytes);
    ssize_t n = pread(place.is_copy ? fileno(log->scratch) : log->file, text, place.size_bytes,
                      (off_t)place.offset);
    if (n < 0)
        return hp_fail(error, HP_ERROR_IO, "cannot read %s: %s", hp_log_get_name(log),
                       g_strerror(errno));
    g_autoptr(json_t) record = hp_json_parse_with(text, (size_t)n, JSON_FLAGS, NULL);
    entry->place = place;
    return (record && hp_layouts_read(record, &log->options, entry, NULL)) ||
           hp_fail(error, HP_ERROR_INPUT, "%s, %s %u: changed while it was in use",
                   hp_log_get_name(log), hp_log_get_unit(log), (unsigned)place.number);
}
