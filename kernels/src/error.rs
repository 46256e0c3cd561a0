//! What can go wrong with a GPU.

use cudarc::driver::DriverError;

/// The result of an operation on a GPU.
pub type Result<T> = std::result::Result<T, Error>;

/// A fault of the card, its driver or its compiler. It is never the input's fault.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no such card.
    #[error("there is no GPU {ordinal}: this machine has {count}")]
    NoSuchGpu {
        /// The card that was asked for.
        ordinal: usize,
        /// The number of cards that the driver sees.
        count: usize,
    },
    /// A call to the driver failed. After a fault in a kernel, all later calls fail too.
    #[error("{call} failed: {code}")]
    Driver {
        /// The driver's function, or the kernel.
        call: String,
        /// The driver's name for the fault.
        code: String,
    },
    /// The driver is too old to run our kernels.
    #[error("the NVIDIA driver supports CUDA {0}, and 12 is needed: install driver 525 or later")]
    OldDriver(u32),
    /// The GPU is too old to run our kernels.
    #[error("{name} is sm_{architecture}, and the oldest that the kernels suit is sm_75")]
    OldCard {
        /// The card's model.
        name: String,
        /// Its architecture.
        architecture: u32,
    },
    /// The card is too small, or something else is using it.
    #[error("the GPU is out of memory: {wanted} more bytes are needed, and {free} are free")]
    OutOfMemory {
        /// The size of the allocation that failed.
        wanted: usize,
        /// What the card has left.
        free: usize,
    },
    /// The system refuses to page-lock this much host memory.
    #[error("cannot page-lock {bytes} bytes of host memory: {cause}")]
    CannotLock {
        /// The size of the array.
        bytes: usize,
        /// What the driver answered.
        cause: String,
    },
    /// The kernels cannot be compiled, since no compiler suits the card and its driver.
    #[error(
        "cannot load NVRTC ({0}); install it, set TENFOLD_NVRTC to the library's path, or set \
         TENFOLD_KERNELS_DIR to a release's compiled kernels"
    )]
    NoCompiler(String),
    /// Compiled kernels cannot be written.
    #[error("cannot write {}: {cause}", path.display())]
    Store {
        /// The file.
        path: std::path::PathBuf,
        /// The system's reason.
        cause: String,
    },
    /// A file that the card streams from cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file.
        path: std::path::PathBuf,
        /// The system's reason.
        cause: String,
    },
    /// The compiler refused a source file.
    #[error("cannot compile {file}: {log}")]
    Compile {
        /// The file.
        file: &'static str,
        /// The compiler's messages.
        log: String,
    },
}

/// Names the driver call that failed.
pub(crate) trait During<T> {
    fn during(self, call: &str) -> Result<T>;
}

impl<T> During<T> for std::result::Result<T, DriverError> {
    fn during(self, call: &str) -> Result<T> {
        self.map_err(|DriverError(code)| Error::Driver {
            call: call.to_owned(),
            code: format!("{code:?}"),
        })
    }
}
