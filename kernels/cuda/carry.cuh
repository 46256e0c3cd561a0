// Chains of additions and multiplications that pass a carry from one to the next.
//
// On the GPU the carry is the hardware's flag, and the assembler fuses the two halves of a product
// into one wide instruction. In the emulator the carry is a member of Chain.
#pragma once

#include "prelude.cuh"

#ifdef __CUDACC__

struct Chain {
    // Starts a chain with a + b.
    INLINE u32 add_first(u32 a, u32 b) {
        u32 sum;
        asm volatile("add.cc.u32 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
        return sum;
    }

    INLINE u32 add(u32 a, u32 b) {
        u32 sum;
        asm volatile("addc.cc.u32 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
        return sum;
    }

    // Starts a chain with a - b. A chain either adds or subtracts, never both.
    INLINE u32 sub_first(u32 a, u32 b) {
        u32 difference;
        asm volatile("sub.cc.u32 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
        return difference;
    }

    INLINE u32 sub(u32 a, u32 b) {
        u32 difference;
        asm volatile("subc.cc.u32 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
        return difference;
    }

    // Starts a chain by adding a * b to the two words.
    INLINE void mad_first(u32& low, u32& high, u32 a, u32 b) {
        asm volatile("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                     : "+r"(low), "+r"(high)
                     : "r"(a), "r"(b));
    }

    INLINE void mad(u32& low, u32& high, u32 a, u32 b) {
        asm volatile("madc.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                     : "+r"(low), "+r"(high)
                     : "r"(a), "r"(b));
    }
};

#else

struct Chain {
    u32 carry = 0;

    u32 add_first(u32 a, u32 b) {
        carry = 0;
        return add(a, b);
    }

    u32 add(u32 a, u32 b) {
        u64 sum = u64(a) + b + carry;
        carry = u32(sum >> 32);
        return u32(sum);
    }

    u32 sub_first(u32 a, u32 b) {
        carry = 0;
        return sub(a, b);
    }

    u32 sub(u32 a, u32 b) {
        u64 difference = u64(a) - b - carry;
        carry = u32(difference >> 63);
        return u32(difference);
    }

    void mad_first(u32& low, u32& high, u32 a, u32 b) {
        carry = 0;
        mad(low, high, a, b);
    }

    void mad(u32& low, u32& high, u32 a, u32 b) {
        u64 product = u64(a) * b;
        low = add(low, u32(product));
        high = add(high, u32(product >> 32));
    }
};

#endif
