// What the emulator's driver and its kernels share: the running thread's place, and the kernels.
#pragma once

#include <functional>
#include <map>
#include <string>

struct Dimensions {
    unsigned x, y;
};

// One thread runs at a time, so these are plain globals.
extern Dimensions threadIdx, blockIdx, blockDim, gridDim;

// Lets the block's other threads run until they have all come this far.
void __syncthreads();

struct Kernel {
    unsigned block_threads;
    std::function<void(void**)> run;
};

std::map<std::string, Kernel>& kernels();

// Runs a launch to its end. Only one may run at a time.
void run_grid(const Kernel& kernel, Dimensions grid, void** arguments);
