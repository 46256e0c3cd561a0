// Times field products on the FP64 units, alone and beside the prover's own. See docs/prover.md.
//
//   nvcc -std=c++17 -O3 -arch=native --expt-relaxed-constexpr kernels/benches/fp64/main.cu -o fp64
//   ./fp64
//
// Each variant is checked against a reference, and then runs for three seconds, which is long
// enough for the card to settle at its power limit. Results are tab-separated.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "loops.cuh"

// The blocks on each multiprocessor, as in the prover's G1 additions.
constexpr u32 BLOCKS = 4;
constexpr u32 MAX_RESULTS = 4;
// The steps of a loop between two looks at the clock.
constexpr u32 ROUND = 32;
constexpr u64 TIMED_NANOSECONDS = 3'000'000'000;

struct Counters {
    u64 operations[2], cycles;
    u32 blocks_on[1024];
};

struct Launch {
    const WarpFp* table;
    Fp* results;
    Counters* counters;
    // How many of a multiprocessor's blocks run the second loop.
    u32 second_blocks;
    // Zero runs exactly one round.
    u64 nanoseconds;
};

INLINE u64 now() {
    u64 nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

template <class Loop>
INLINE void run_loop(const Launch& launch, u64* operations) {
    Loop loop(launch.table);
    u64 end = now() + launch.nanoseconds;
    u32 steps = 0;
    ROLLED
    do {
        loop.step(launch.table, threadIdx.x + steps++);
    } while (steps % ROUND != 0 || __all_sync(WHOLE_WARP, now() < end));
    loop.store(launch.results + MAX_RESULTS * thread_index());
    atomicAdd(operations, u64(steps) * Loop::OPERATIONS);
}

// A block's four warps go to four different schedulers, each with its own units. So it is whole
// blocks that differ: then every scheduler has warps of both loops.
template <class First, class Second>
__global__ void __launch_bounds__(ADDER_THREADS, BLOCKS) run_loops(Launch launch) {
    __shared__ u32 rank;
    if (threadIdx.x == 0) {
        u32 multiprocessor;
        asm("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
        rank = atomicAdd(&launch.counters->blocks_on[multiprocessor], 1) % BLOCKS;
    }
    __syncthreads();
    if (thread_index() == 0) {
        launch.counters->cycles = clock64();
    }
    if (rank >= launch.second_blocks) {
        run_loop<First>(launch, &launch.counters->operations[0]);
    } else {
        run_loop<Second>(launch, &launch.counters->operations[1]);
    }
    if (thread_index() == 0) {
        launch.counters->cycles = clock64() - launch.counters->cycles;
    }
}

void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
        std::exit(1);
    }
}

// Random elements below twice the modulus. The first two are extremes: all ones but for the top
// word, and 1.
std::vector<WarpFp> operands() {
    constexpr u32 TOP_WORD = 0x340223d4;
    std::vector<WarpFp> table(OPERANDS);
    std::mt19937 random(1);
    for (WarpFp& element : table) {
        for (u32& word : element.limb) {
            word = random();
        }
        element.limb[Fp::LIMBS - 1] %= TOP_WORD;
    }
    std::memset(table[0].limb, 0xff, sizeof(WarpFp));
    table[0].limb[Fp::LIMBS - 1] = TOP_WORD - 1;
    table[1] = {{1}};
    return table;
}

std::string watts() {
    FILE* output = popen("nvidia-smi -i 0 --query-gpu=power.draw --format=csv,noheader", "r");
    char word[32] = "?";
    if (output == nullptr || std::fscanf(output, "%31s", word) != 1 || pclose(output) != 0) {
        std::fprintf(stderr, "nvidia-smi did not report the power\n");
    }
    return word;
}

class Bench {
    using Kernel = void (*)(Launch);

    u32 threads;
    Launch launch = {};
    std::vector<Fp> expected;

    void start(Kernel kernel, u32 second_blocks, u64 nanoseconds) {
        launch.second_blocks = second_blocks;
        launch.nanoseconds = nanoseconds;
        check(cudaMemset(launch.counters, 0, sizeof(Counters)));
        check(cudaMemset(launch.results, 0xff, threads * MAX_RESULTS * sizeof(Fp)));
        kernel<<<threads / ADDER_THREADS, ADDER_THREADS>>>(launch);
        check(cudaGetLastError());
    }

    std::vector<Fp> one_round(Kernel kernel, u32 second_blocks) {
        start(kernel, second_blocks, 0);
        std::vector<Fp> results(threads * MAX_RESULTS);
        check(cudaMemcpy(results.data(), launch.results, results.size() * sizeof(Fp),
                         cudaMemcpyDeviceToHost));
        return results;
    }

    bool is_right(Kernel kernel, u32 second_blocks, u32 count) {
        std::vector<Fp> results = one_round(kernel, second_blocks);
        for (u32 i = 0; i < results.size(); i += MAX_RESULTS) {
            if (std::memcmp(&results[i], &expected[i], count * sizeof(Fp)) != 0) {
                return false;
            }
        }
        return true;
    }

    void measure(const std::string& name, Kernel kernel, u32 second_blocks, u32 results) {
        if (!is_right(kernel, second_blocks, results)) {
            std::printf("%s\tWRONG RESULTS\n", name.c_str());
            failed = true;
            return;
        }
        start(kernel, second_blocks, TIMED_NANOSECONDS);
        std::this_thread::sleep_for(std::chrono::nanoseconds(TIMED_NANOSECONDS * 4 / 5));
        std::string power = watts();
        Counters counters;
        check(cudaMemcpy(&counters, launch.counters, sizeof(Counters), cudaMemcpyDeviceToHost));
        cudaFuncAttributes attributes;
        check(cudaFuncGetAttributes(&attributes, kernel));
        double operations = counters.operations[0] + counters.operations[1];
        std::printf("%s\t%.2f\t%.0f%%\t%.0f\t%s\t%d\t%zu\n", name.c_str(),
                    1e3 * TIMED_NANOSECONDS / operations, 100 * counters.operations[1] / operations,
                    1e3 * counters.cycles / TIMED_NANOSECONDS, power.c_str(), attributes.numRegs,
                    attributes.localSizeBytes);
        std::fflush(stdout);
    }

public:
    bool failed = false;

    Bench() {
        cudaDeviceProp card;
        check(cudaGetDeviceProperties(&card, 0));
        threads = card.multiProcessorCount * BLOCKS * ADDER_THREADS;
        WarpFp* table;
        check(cudaMalloc(&table, OPERANDS * sizeof(WarpFp)));
        check(cudaMemcpy(table, operands().data(), OPERANDS * sizeof(WarpFp),
                         cudaMemcpyHostToDevice));
        launch.table = table;
        check(cudaMalloc(&launch.results, threads * MAX_RESULTS * sizeof(Fp)));
        check(cudaMalloc(&launch.counters, sizeof(Counters)));
        std::printf("%s\tps each\tby the second loop\tMHz\tW\tregisters\tstack bytes\n", card.name);
    }

    // Later variants must give this loop's results.
    template <class Loop>
    void expect() {
        expected = one_round(run_loops<Loop, Loop>, 0);
    }

    template <class Loop>
    void time(const std::string& name) {
        measure(name, run_loops<Loop, Loop>, 0, Loop::RESULTS);
    }

    template <class First, class Second>
    void time_by_warps(const std::string& name) {
        for (u32 blocks = 1; blocks < BLOCKS; blocks++) {
            measure(name + " in " + std::to_string(blocks) + " of 4 warps",
                    run_loops<First, Second>, blocks, First::RESULTS);
        }
    }
};

int main() {
    Bench bench;
    bench.expect<Products<Integer, Integer, Integer>>();
    bench.time<Products<Tensor>>("product: tensor");
    bench.time<Products<Integer>>("product: integer");
    bench.time<Products<Fp64>>("product: fp64");
    bench.time<Products<Hybrid>>("product: hybrid");
    bench.time<Products<FloatSumHybrid>>("product: float-sum hybrid");
    bench.time_by_warps<Products<Tensor>, Products<Fp64>>("product: tensor, and fp64");
    bench.time_by_warps<Products<Tensor>, Products<Hybrid>>("product: tensor, and hybrid");
    bench.time_by_warps<Products<Tensor>, Products<FloatSumHybrid>>(
        "product: tensor, and float-sum hybrid");
    bench.time_by_warps<Products<Integer>, Products<Fp64>>("product: integer, and fp64");
    bench.time<Products<Tensor, Fp64>>("product: 1 tensor and 1 fp64 in a thread");
    bench.time<Products<Tensor, Fp64, Tensor>>("product: 2 tensor and 1 fp64 in a thread");
    bench.time<Products<Fp64, Tensor, Fp64>>("product: 1 tensor and 2 fp64 in a thread");
    bench.time<Products<Tensor, Hybrid>>("product: 1 tensor and 1 hybrid in a thread");
    bench.time<Products<Integer, Fp64>>("product: 1 integer and 1 fp64 in a thread");

    bench.expect<ProverAdditions>();
    bench.time<ProverAdditions>("addition: the prover's");
    bench.time<Additions<Tensor>>("addition: tensor");
    bench.time<Additions<Fp64>>("addition: fp64");
    bench.time<Additions<Hybrid>>("addition: hybrid");
    bench.time<Additions<FloatSumHybrid>>("addition: float-sum hybrid");
    bench.time<Additions<Tensor, Fp64>>("addition: 3 products by fp64");
    bench.time<Additions<Fp64, Fp64, Tensor, Tensor>>("addition: 6 products by fp64");
    bench.time<Additions<Tensor, Hybrid>>("addition: 3 products by hybrid");
    bench.time<Additions<Hybrid, Hybrid, Tensor, Tensor>>("addition: 6 products by hybrid");
    bench.time_by_warps<Additions<Tensor>, Additions<Fp64>>("addition: tensor, and fp64");
    bench.time<ProverAdditions>("addition: the prover's, again");
    return bench.failed;
}
