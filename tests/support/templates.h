/* Small chat templates. They hold no quotation mark or backslash, so that they may also stand in
 * JSON once their line breaks are escaped. */
#pragma once

#define HP_TEST_TURNS(newline)                                                                     \
    "{% for m in messages %}<|im_start|>{{ m.role }}" newline "{{ m.content }}<|im_end|>" newline  \
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant" newline "{% endif %}"
#define HP_TEST_CHATML HP_TEST_TURNS("\n")
#define HP_TEST_CHATML_IN_JSON HP_TEST_TURNS("\\n")

/* To stand before one of those. */
#define HP_TEST_DEFAULT_SYSTEM(text)                                                               \
    "{% if messages[0].role != 'system' %}<|im_start|>system\n" text "<|im_end|>\n{% endif %}"
