#include "agent/shape.h"

#include <math.h>
#include <string.h>

static void shape_free(void *data)
{
    HpShape *shape = data;
    for (guint i = 0; i < shape->labels->len; i++)
        g_free(g_array_index(shape->labels, Label, i).text);
    g_array_unref(shape->labels);
    g_ptr_array_unref(shape->parts);
    g_array_unref(shape->required);
    g_free(shape);
}

GPtrArray *hp_shapes_new(void)
{
    return g_ptr_array_new_with_free_func(shape_free);
}

HpShape *hp_shape_add(GPtrArray *shapes, Kind kind)
{
    HpShape *shape = g_new(HpShape, 1);
    *shape = (HpShape){kind,
                       g_array_new(FALSE, FALSE, sizeof(Label)),
                       g_ptr_array_new(),
                       .required = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                       .least = -INFINITY,
                       .most = INFINITY,
                       .notation = &hp_json_notation};
    g_ptr_array_add(shapes, shape);
    return shape;
}

void hp_shape_add_label_take(HpShape *shape, char *text, const HpShape *part)
{
    g_array_append_vals(shape->labels, &(Label){text, shape->parts->len}, 1);
    if (part)
        g_ptr_array_add(shape->parts, (void *)part);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(((const Label *)a)->text, ((const Label *)b)->text);
}

void hp_shape_sort_labels(HpShape *shape)
{
    g_array_sort(shape->labels, by_text);
}
