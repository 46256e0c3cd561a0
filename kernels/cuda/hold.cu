// A kernel that does nothing, so that the GPU starts no other work. `overtaking.rs` says why.

#include "prelude.cuh"

// Each block sleeps once, unless `is_released` is set.
KERNEL(hold_back, 1024, 1, const volatile u32* is_released, u32 nanoseconds) {
    if (*is_released == 0) {
        __nanosleep(nanoseconds);
    }
}
