#include "run/tensorboard.h"

#include "base/crc32c.h"

/* Field numbers, from TensorBoard's event.proto and summary.proto. */
enum {
    EVENT_WALL_TIME = 1,
    EVENT_STEP = 2,
    EVENT_FILE_VERSION = 3,
    EVENT_SUMMARY = 5,
    EVENT_SESSION_LOG = 7
};
enum { SESSION_LOG_STATUS = 1, STATUS_START = 1 };
enum { SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_SIMPLE_VALUE = 2 };

typedef enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 } Wire;

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

static void add_raw(GString *out, const void *data, size_t size_bytes)
{
    g_string_append_len(out, data, (gssize)size_bytes);
}

static void add_varint(GString *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(out, (char)(value | 0x80));
    g_string_append_c(out, (char)value);
}

static void add_key(GString *out, unsigned field, Wire wire)
{
    add_varint(out, field << 3 | wire);
}

static void add_bytes(GString *out, unsigned field, const char *data, size_t size_bytes)
{
    add_key(out, field, WIRE_BYTES);
    add_varint(out, size_bytes);
    add_raw(out, data, size_bytes);
}

static void add_checked(GString *file, const void *data, size_t size_bytes)
{
    uint32_t crc = hp_crc32c(0, data, size_bytes);
    uint32_t masked = (crc >> 15 | crc << 17) + 0xA282EAD8U;
    add_raw(file, data, size_bytes);
    add_raw(file, &masked, sizeof masked);
}

static void add_event(GString *file, double unix_seconds, size_t step, unsigned field,
                      const GString *content)
{
    g_autoptr(GString) event = g_string_new(NULL);
    add_key(event, EVENT_WALL_TIME, WIRE_64_BITS);
    add_raw(event, &unix_seconds, sizeof unix_seconds);
    add_key(event, EVENT_STEP, WIRE_VARINT);
    add_varint(event, step);
    add_bytes(event, field, content->str, content->len);
    uint64_t size_bytes = event->len;
    add_checked(file, &size_bytes, sizeof size_bytes);
    add_checked(file, event->str, event->len);
}

void hp_events_add_header(GString *file, double unix_seconds)
{
    g_autoptr(GString) content = g_string_new("brain.Event:2");
    add_event(file, unix_seconds, 0, EVENT_FILE_VERSION, content);
    add_key(g_string_truncate(content, 0), SESSION_LOG_STATUS, WIRE_VARINT);
    add_varint(content, STATUS_START);
    add_event(file, unix_seconds, 0, EVENT_SESSION_LOG, content);
}

void hp_events_add_scalars(GString *file, double unix_seconds, size_t step, const json_t *scalars)
{
    g_autoptr(GString) summary = g_string_new(NULL);
    g_autoptr(GString) value = g_string_new(NULL);
    json_t *all = (json_t *)scalars;
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        const char *tag = json_object_iter_key(at);
        float number = (float)json_number_value(json_object_iter_value(at));
        add_bytes(g_string_truncate(value, 0), VALUE_TAG, tag, strlen(tag));
        add_key(value, VALUE_SIMPLE_VALUE, WIRE_32_BITS);
        add_raw(value, &number, sizeof number);
        add_bytes(summary, SUMMARY_VALUE, value->str, value->len);
    }
    add_event(file, unix_seconds, step, EVENT_SUMMARY, summary);
}
