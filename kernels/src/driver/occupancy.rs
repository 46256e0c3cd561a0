//! What a kernel takes of a multiprocessor on this card, as the driver sees it.

use cudarc::driver::sys::{self, CUfunction_attribute};

use super::Gpu;
use crate::compile::Module;
use crate::error::{During, Result};

/// The kernels in which a proof spends nearly all its time.
const BUSIEST: [(Module, &str); 5] = [
    (Module::G1, "accumulate"),
    (Module::G2, "accumulate"),
    (Module::G1, "sum_listed"),
    (Module::Ntt, "dif"),
    (Module::Sort, "fine"),
];

/// How a kernel fills a multiprocessor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// The kernel's name, which starts with its module's.
    pub kernel: String,
    /// The blocks that one multiprocessor runs at once.
    pub blocks: usize,
    /// The registers of each thread.
    pub registers: usize,
    /// The shared memory of each block.
    pub shared_bytes: usize,
}

impl Gpu {
    /// The occupancy of the kernels that decide a proof's speed.
    pub fn occupancies(&self) -> Result<Vec<Occupancy>> {
        let of = |&(module, kernel)| self.occupancy(module, kernel);
        BUSIEST.iter().map(of).collect()
    }

    pub(crate) fn occupancy(&self, module: Module, kernel: &str) -> Result<Occupancy> {
        use CUfunction_attribute::*;

        self.bind()?;
        let kernel = format!("{}_{kernel}", module.name());
        let function = self.function(module, &kernel)?;
        let attribute = |name| {
            let mut value = 0;
            // SAFETY: The function is loaded, and the pointer is to a live integer.
            let asked = unsafe { sys::cuFuncGetAttribute(&mut value, name, function) };
            asked.result().during("cuFuncGetAttribute").map(|()| value)
        };
        // Each kernel's launch bounds name the one block size that it is launched with.
        let (threads, mut blocks) = (attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?, 0);
        // SAFETY: As above.
        let asked = unsafe {
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, function, threads, 0)
        };
        (asked.result()).during("cuOccupancyMaxActiveBlocksPerMultiprocessor")?;
        Ok(Occupancy {
            kernel,
            blocks: blocks as usize,
            registers: attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)? as usize,
            shared_bytes: attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)? as usize,
        })
    }
}
