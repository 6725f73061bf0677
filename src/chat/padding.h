/* The nulls that Arrow pads with. A column has one type, so a table that went through Arrow,
 * Parquet or the datasets library gives each schema and each call the keys of all the others, as
 * null. */
#pragma once

#include "base/json.h"

/* Takes the nulls out of a list of tools as a log gives them, but for those that a schema may mean,
 * such as a default. Returns whether a property's schema was null, which only padding explains. */
bool hp_tools_unpad(json_t *tools);

/* Whether a list of messages shows padding: one that can't call tools has null for its calls. */
bool hp_messages_are_padded(const json_t *messages);

/* Takes the nulls out of padded arguments, but for those that `schema`, which may be NULL, allows.
 * Returns whether there were any. */
bool hp_arguments_unpad(json_t *arguments, const json_t *schema);
