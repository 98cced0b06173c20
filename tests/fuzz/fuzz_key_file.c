/* A key file's text. */
#include "proto/keys.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct key_pair pair;
    struct error error;
    char *text = as_text(data, size);
    if (key_pair_parse(&pair, text))
        assert(strstr(text, pair.secret) && key_check(pair.public, "it", &error));
    free(text);
    return 0;
}
