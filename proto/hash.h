/* Short names for things that are only ever compared. */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* FNV-1a. Stored stamps depend on it. */
static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static inline uint64_t hash_text(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, strlen(text) + 1);
}

/* Of its size and its time. */
static inline uint64_t hash_file(uint64_t hash, const char *path) {
    struct stat file = {0};
    stat(path, &file);
    const int64_t facts[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    uint8_t bytes[sizeof facts];
    return hash_bytes(hash, memcpy(bytes, facts, sizeof facts), sizeof facts);
}

struct hash_digits {
    char text[17];
};

static inline struct hash_digits hash_digits(uint64_t hash) {
    struct hash_digits digits;
    snprintf(digits.text, sizeof digits.text, "%016" PRIx64, hash);
    return digits;
}
