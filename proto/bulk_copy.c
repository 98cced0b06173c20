/* The bytes go past the cache, which saves reading their destination first. The processor's own prefetcher
 * stops at each page's end, so the next page is asked for here. */
#include "proto/bulk_copy.h"

#include <string.h>

#include "proto/basics.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LINE 64
#define AHEAD 4096

__attribute__((target("avx512f"))) static void stream_wide(char *to, const char *from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += LINE) {
        _mm_prefetch(from + at + AHEAD, _MM_HINT_T1);
        _mm512_stream_si512((void *)(to + at), _mm512_loadu_si512(from + at));
    }
}

static void stream_narrow(char *to, const char *from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += LINE) {
        _mm_prefetch(from + at + AHEAD, _MM_HINT_T1);
        for (int64_t part = at; part < at + LINE; part += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(to + part), _mm_loadu_si128((const __m128i *)(from + part)));
    }
}

void bulk_copy(void *to, const void *from, int64_t bytes) {
    const int64_t head = min64(bytes, (int64_t)(-(uintptr_t)to % LINE));
    const int64_t body = (bytes - head) / LINE * LINE;
    memcpy(to, from, (size_t)head);
    (__builtin_cpu_supports("avx512f") ? stream_wide : stream_narrow)((char *)to + head,
                                                                      (const char *)from + head, body);
    memcpy((char *)to + head + body, (const char *)from + head + body, (size_t)(bytes - head - body));
}

void bulk_copy_finish(void) {
    _mm_sfence();
}

#else

void bulk_copy(void *to, const void *from, int64_t bytes) {
    memcpy(to, from, (size_t)bytes);
}

void bulk_copy_finish(void) {}

#endif
