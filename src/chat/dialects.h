/* Messages as other programs spell them: OpenAI's chat messages and Responses items, Anthropic's
 * blocks, ShareGPT's turns, LangChain's objects, OpenTelemetry's parts, and the marks with which
 * trainers leave a reply out of the loss. One list may mix them. */
#pragma once

#include "chat/reading.h"

/* Whether a value is a message in any of those spellings, rather than a record that holds some. */
bool hp_looks_like_message(const json_t *value);

/* Appends what a list of messages says to `messages`, in the form of chat/conversation.h, except
 * that a result keeps its "name" and its place. The list is taken apart in the reading. The entry
 * must have its tools by now. An error names the message, counted from 1. */
bool hp_dialects_read(HpReading *reading, json_t *list, json_t *messages, GError **error);
