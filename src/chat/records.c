#include "chat/records.h"

#include "base/lines.h"
#include "chat/dialects.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    END = -1,
    BUFFER_BYTES = 1 << 16,
    MAX_INDENTED_BYTES =
        64 << 20, /* of a record that spans lines, as a SWE-agent trajectory does */
    MAX_SKIPPED_BYTES = 128 << 20, /* how far to look for the end of a record that is too long */
};

struct HpRecords {
    char *name;
    HpStream *stream; /* NULL for a pipe on standard input, whose writer may await each answer */
    bool can_seek;
    GError *read_error;
    bool has_ended;
    uint64_t buffer_start; /* in the file */
    size_t at, size;
    size_t line, n_items, n_records;
    bool in_list;
    bool is_item_open; /* the last item of the list lacks its end */
    bool has_lines;    /* a whole record stood on one line, so a line's end ends a record */

    /* The record in hand. */
    GString *text;
    uint64_t offset;
    size_t first_line;

    char buffer[BUFFER_BYTES];
};

HpRecords *hp_records_open(const char *path, GError **error)
{
    g_autoptr(HpRecords) records = g_new0(HpRecords, 1);
    records->name = g_strdup(path ? path : "standard input");
    records->text = g_string_new(NULL);
    records->line = 1;
    struct stat status;
    if (path ? access(path, R_OK) != 0 || stat(path, &status) != 0
             : fstat(STDIN_FILENO, &status) != 0) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "cannot read %s: %s", records->name,
                    g_strerror(errno));
        return NULL;
    }
    if (S_ISDIR(status.st_mode)) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "%s is a folder: join its logs into one file, with cat", records->name);
        return NULL;
    }
    if (!path && !S_ISREG(status.st_mode))
        return g_steal_pointer(&records);
    records->stream = hp_stream_open(path, NULL, error);
    if (!records->stream)
        return NULL;
    records->can_seek =
        path && S_ISREG(status.st_mode) && !hp_stream_is_compressed(records->stream);
    return g_steal_pointer(&records);
}

void hp_records_free(HpRecords *records)
{
    if (!records)
        return;
    hp_stream_free(records->stream);
    g_clear_error(&records->read_error);
    g_string_free(records->text, TRUE);
    g_free(records->name);
    g_free(records);
}

const char *hp_records_get_name(const HpRecords *records)
{
    return records->name;
}

const char *hp_records_get_unit(const HpRecords *records)
{
    return records->n_items > 0 ? "item" : "line";
}

bool hp_records_can_seek(const HpRecords *records)
{
    return records->can_seek;
}

/* ---- Bytes ---- */

static void refill(HpRecords *records)
{
    gssize n =
        records->stream
            ? hp_stream_read(records->stream, records->buffer, BUFFER_BYTES, &records->read_error)
            : TEMP_FAILURE_RETRY(read(STDIN_FILENO, records->buffer, BUFFER_BYTES));
    if (n < 0 && !records->stream)
        g_set_error(&records->read_error, HP_ERROR, HP_ERROR_IO, "cannot read %s: %s",
                    records->name, g_strerror(errno));
    records->buffer_start += records->size;
    records->at = 0;
    records->size = (size_t)MAX(n, 0);
    records->has_ended = n <= 0;
}

static uint64_t position(const HpRecords *records)
{
    return records->buffer_start + records->at;
}

static void give_up_if_endless(HpRecords *records)
{
    if (position(records) - records->offset < MAX_SKIPPED_BYTES)
        return;
    g_set_error(&records->read_error, HP_ERROR, HP_ERROR_LIMIT,
                "%s, line %zu: a line may hold at most %d bytes", records->name,
                records->first_line, HP_MAX_LINE_BYTES);
    records->has_ended = true;
}

/* The next byte, which stays unread. A failed read looks like the end. */
static inline int peek(HpRecords *records)
{
    if (records->at == records->size && !records->has_ended) {
        give_up_if_endless(records);
        if (!records->has_ended)
            refill(records);
    }
    return records->at < records->size ? (guchar)records->buffer[records->at] : END;
}

/* Moves past the byte that peek gave. */
static void pass(HpRecords *records)
{
    records->line += records->buffer[records->at++] == '\n';
}

/* As pass, and adds the byte to the record in hand, unless that is already too long. */
static inline void take(HpRecords *records)
{
    if (records->text->len <= MAX_INDENTED_BYTES)
        g_string_append_c(records->text, records->buffer[records->at]);
    pass(records);
}

static bool is_among(int byte, const char *bytes)
{
    return byte > 0 && strchr(bytes, byte);
}

static void take_until(HpRecords *records, const char *stops)
{
    while (peek(records) != END && !is_among(peek(records), stops))
        take(records);
}

/* ---- Values ---- */

/* Returns whether it was closed. No string spans lines. */
static bool take_string(HpRecords *records)
{
    take(records);
    bool is_escaped = false;
    for (int byte = 0; (byte = peek(records)) != END && byte != '\n';) {
        take(records);
        if (byte == '"' && !is_escaped)
            return true;
        is_escaped = byte == '\\' && !is_escaped;
    }
    return false;
}

/* Takes a line's end inside a value, and says whether the value goes on after it, or was cut short.
 * `last` is the last byte that was not white space. */
static bool take_line_end(HpRecords *records, int last)
{
    bool is_indented = records->line > records->first_line || records->text->len <= strlen("{\r");
    if (records->has_lines && !is_indented)
        return false;
    take(records);
    return records->in_list || peek(records) != '{' || is_among(last, "[,:");
}

/* Takes bytes until `depth` open brackets, and any that open from here on, are closed. Returns
 * whether they were. */
static bool take_brackets(HpRecords *records, size_t depth)
{
    int last = 0;
    do {
        int byte = peek(records);
        if (byte == END)
            return false;
        if (byte == '"' ? !take_string(records) : byte == '\n' && !take_line_end(records, last))
            return false;
        if (byte != '"' && byte != '\n')
            take(records);
        depth += byte == '{' || byte == '[';
        depth -= byte == '}' || byte == ']';
        last = g_ascii_isspace(byte) ? last : byte;
    } while (depth > 0);
    return true;
}

/* Reads what follows a record on its line. Anything but separators or another record is added to
 * its text, which then fails to parse. */
static void finish_line(HpRecords *records)
{
    size_t size_bytes = records->text->len;
    records->has_lines |= records->line == records->first_line;
    while (is_among(peek(records), " \t\r,"))
        take(records);
    /* Lines may end in CR alone. */
    records->line += peek(records) == '{' && g_str_has_suffix(records->text->str, "\r");
    if (peek(records) == END || is_among(peek(records), "\n{"))
        g_string_truncate(records->text, size_bytes);
    else
        take_until(records, "\n");
}

static void begin_record(HpRecords *records)
{
    g_string_truncate(records->text, 0);
    records->offset = position(records);
    records->first_line = records->line;
}

static void take_item(HpRecords *records)
{
    if (is_among(peek(records), "{[\""))
        records->is_item_open = !take_brackets(records, 0);
    else
        take_until(records, ",]\n");
}

/* A list holds records, or else is one record: the messages of a conversation. Its first item tells
 * which. Leaves that item, or the whole list, in hand. */
static void take_list(HpRecords *records)
{
    take(records);
    while (is_among(peek(records), " \t\r\n"))
        take(records);
    if (!is_among(peek(records), "{[]")) {
        take_until(records, "\n");
        return;
    }
    size_t start = records->text->len;
    records->in_list = true;
    take_item(records);
    g_autoptr(json_t) first = hp_json_parse_with(records->text->str + start,
                                                 records->text->len - start, HP_JSON_PYTHON, NULL);
    if (!hp_looks_like_message(first)) {
        g_string_erase(records->text, 0, (gssize)start);
        records->offset += start;
        return;
    }
    records->in_list = false;
    if (take_brackets(records, 1))
        finish_line(records);
}

/* Moves to a record's first byte. Files that were joined may each have a byte order mark. */
static void skip_separators(HpRecords *records)
{
    for (;; pass(records)) {
        records->offset = position(records);
        if (records->in_list && peek(records) == ']')
            records->in_list = false;
        else if (!is_among(peek(records), " \t\r\n," BYTE_ORDER_MARK))
            return;
    }
}

static void take_record(HpRecords *records)
{
    if (records->in_list)
        take_item(records);
    else if (peek(records) == '[' && !records->has_lines)
        take_list(records);
    else if (!is_among(peek(records), "{["))
        take_until(records, "\n");
    else if (take_brackets(records, 0))
        finish_line(records);
}

/* ---- Records ---- */

static bool check_format(const HpRecords *records, GError **error)
{
    static const char *const signatures[][2] = {
        {"\xff\xfe", "this is UTF-16; save it as UTF-8"},
        {"\xfe\xff", "this is UTF-16; save it as UTF-8"},
        {"PK\x03\x04", "this is a zip archive; unpack it"},
        {"ARROW1", "this is Arrow; write it as JSON lines, as Dataset.to_json does"},
        {"\xff\xff\xff\xff", "this is Arrow; write it as JSON lines, as Dataset.to_json does"},
        {"\x1f\x8b", "this is compressed, so it must come from a file, not a pipe"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(signatures); i++)
        if (g_str_has_prefix(records->text->str, signatures[i][0]))
            return hp_fail(error, HP_ERROR_INPUT, "%s: %s", records->name, signatures[i][1]);
    if (!g_str_has_prefix(records->text->str, "PAR1"))
        return true;
    g_autofree char *quoted = g_shell_quote(records->name);
    return hp_fail(error, HP_ERROR_INPUT,
                   "%s: this is Parquet; turn it into JSON lines with: python3 -c 'import sys, "
                   "json, pyarrow.parquet as p; [print(json.dumps(row, default=str)) for row in "
                   "p.read_table(sys.argv[1]).to_pylist()]' %s > logs.jsonl",
                   records->name, quoted);
}

static const char *find_fault(HpRecords *records)
{
    if (records->text->len > MAX_INDENTED_BYTES)
        return "a record may hold at most 67108864 bytes";
    if (records->text->len > HP_MAX_LINE_BYTES && records->line == records->first_line)
        return "a line may hold at most 8388608 bytes";
    return records->text->len == 0 ? "the file ends before its list does" : NULL;
}

bool hp_records_next(HpRecords *records, HpRecord *record, GError **error)
{
    do {
        skip_separators(records);
        begin_record(records);
        if (peek(records) != END)
            take_record(records);
    } while (records->text->len == 0 && peek(records) != END); /* an empty list */
    if (records->n_records++ == 0 && !check_format(records, error))
        return false;
    if (records->read_error) {
        g_propagate_error(error, g_steal_pointer(&records->read_error));
        return false;
    }
    if (records->text->len == 0 && !records->in_list)
        return false;
    *record = (HpRecord){records->text, records->offset,
                         records->in_list ? ++records->n_items : records->first_line,
                         find_fault(records)};
    /* An item that the file's end cut short is the list's one fault. */
    if (records->in_list && peek(records) == END &&
        (records->is_item_open || records->text->len == 0))
        records->in_list = false;
    return true;
}
