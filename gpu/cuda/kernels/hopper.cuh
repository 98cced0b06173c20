/* Hopper's instructions, by name: barriers in shared memory, the tensor copy engine, and wgmma. */
#pragma once

#include <cstdint>
#include <cuda.h>

__device__ inline uint32_t shared_offset(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

struct barrier {
    uint64_t state;

    __device__ void init(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_offset(this)), "r"(arrivals));
    }
    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_offset(this)) : "memory");
    }
    /* The phase then also waits for this many bytes from the copy engine. */
    __device__ void arrive_and_expect(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_offset(this)),
                     "r"(bytes)
                     : "memory");
    }
    /* Returns once the latest phase of this parity is over. */
    __device__ void wait(int parity) {
        for (uint32_t over = 0; !over;)
            asm volatile("{ .reg .pred over;\n"
                         "  mbarrier.try_wait.parity.shared::cta.b64 over, [%1], %2;\n"
                         "  selp.u32 %0, 1, 0, over; }"
                         : "=r"(over)
                         : "r"(shared_offset(this)), "r"(parity)
                         : "memory");
    }
};

/* Makes ordinary stores to shared memory visible to the copy engine and the tensor cores. */
__device__ inline void publish_shared_stores() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* Copies the map's box at (x, y, z); what lies outside the tensor reads as zero. */
__device__ inline void copy_box(uint32_t to, const CUtensorMap *map, int x, int y, int z, barrier *done) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
                 "l"(map), "r"(x), "r"(y), "r"(z), "r"(shared_offset(done))
                 : "memory");
}

template <int COUNT> __device__ inline void give_up_registers_to() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT> __device__ inline void take_registers_to() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

__device__ inline void products_begin() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void products_finish() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

/* Keeps the compiler from reading a sum before products_finish. */
__device__ inline float settled(float &sum) {
    asm volatile("" : "+f"(sum)::"memory");
    return sum;
}

/* Describes a float16 operand in shared memory, unswizzled, with 8 columns to a 16-byte row. Strides and
 * addresses count rows: 8 rows further come the next 8 rows, `column_stride` further the next 8 columns. */
__device__ inline uint64_t operand_at(uint32_t address, uint32_t column_stride) {
    return (uint64_t)column_stride << 32 | 8 << 16 | address;
}

/* sums[64 x N] += a[64 x 16] * b[16 x N], over the four warps of a warpgroup, for N = 32, 64, 96 and 128. */
// clang-format off
#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4((i) + 4), SUMS_4((i) + 8), SUMS_4((i) + 12)
#define FACTORS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)
#define PRODUCT(n) "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 "
#define FIRST_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define FIRST_32 FIRST_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FIRST_48 FIRST_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define FIRST_64 FIRST_48 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define ADD_AND_TRANSPOSE_B ", 1, 1, 1, 1;"

__device__ inline void add_product(float (&sums)[16], const uint32_t (&a)[4], uint64_t b) {
    asm volatile(PRODUCT(32) "{" FIRST_16 "}, {%16, %17, %18, %19}, %20" ADD_AND_TRANSPOSE_B
                 : SUMS_16(0) : FACTORS);
}

__device__ inline void add_product(float (&sums)[32], const uint32_t (&a)[4], uint64_t b) {
    asm volatile(PRODUCT(64) "{" FIRST_32 "}, {%32, %33, %34, %35}, %36" ADD_AND_TRANSPOSE_B
                 : SUMS_16(0), SUMS_16(16) : FACTORS);
}

__device__ inline void add_product(float (&sums)[48], const uint32_t (&a)[4], uint64_t b) {
    asm volatile(PRODUCT(96) "{" FIRST_48 "}, {%48, %49, %50, %51}, %52" ADD_AND_TRANSPOSE_B
                 : SUMS_16(0), SUMS_16(16), SUMS_16(32) : FACTORS);
}

__device__ inline void add_product(float (&sums)[64], const uint32_t (&a)[4], uint64_t b) {
    asm volatile(PRODUCT(128) "{" FIRST_64 "}, {%64, %65, %66, %67}, %68" ADD_AND_TRANSPOSE_B
                 : SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48) : FACTORS);
}
// clang-format on
