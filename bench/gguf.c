/* Writes a model as a GGUF file in bf16, so that bench/peers can give it to llama.cpp. */
#include "export/gguf.h"

#include "measure.h"

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL OUT.gguf\n", argv[0]);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(HpModel) model = hp_model_open(argv[1], (HpProgress){0}, &error);
    HpGgufOptions options = {.type = HP_GGML_BF16, .temperature = 1};
    if (!model || !hp_gguf_write(model, (HpWeightSource){hp_model_read_rows, model}, &options,
                                 argv[2], &error))
        return report_error(error);
    puts("{}");
    return 0;
}
