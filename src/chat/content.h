/* The content of a chat message, which APIs give as a string or as a list of typed parts. */
#pragma once

#include "base/json.h"

/* The text of a text part, in the spelling of OpenAI, Anthropic or OpenTelemetry; else NULL. */
const char *hp_part_get_text(const json_t *part);

/* The content's text, with a newline between parts; "" for NULL. A tool's result may be any other
 * JSON value too, which is then spelt out. Images, sound and files are refused, with an error that
 * reads on from "message N ". */
char *hp_content_dup(const json_t *content, bool is_result, GError **error);
