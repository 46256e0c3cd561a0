//! CUDA kernels for BLS12-381, and their launch.
//!
//! The sources in `cuda/` are part of the binary, and NVRTC compiles them for a card that no
//! shipped cubin suits. The driver and NVRTC are loaded at run time, so the same binary runs where
//! there is no GPU.
//!
//! Operations only put work on a [`Stream`], and nothing but an explicit read waits for the card.
//! They panic if their buffers' lengths disagree, which is a bug in the caller.

pub mod compile;
mod curve;
mod driver;
pub mod emulator;
mod error;
pub mod msm;
pub mod ntt;
pub mod points;
pub mod probe;
pub mod rows;

pub use curve::Curve;
pub use driver::{
    Allocator, Buffer, Event, Gpu, Locked, Pinned, Plain, Spare, Stream, View, driver_version,
    gpu_count,
};
pub use error::{Error, Result};
