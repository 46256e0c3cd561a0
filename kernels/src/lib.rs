//! The arithmetic of a Groth16 prover over BLS12-381 on NVIDIA GPUs: multi-scalar multiplication
//! ([`msm`]), the number-theoretic transform ([`ntt`], also on the CPU), constraint evaluation
//! ([`rows`]) and the conversion of a key's points ([`points`]).
//!
//! The CUDA sources in `cuda/` are embedded in the binary, and NVRTC compiles them for a GPU that
//! no shipped cubin suits. The driver and NVRTC are loaded at run time, so the same binary runs on
//! a machine without a GPU.
//!
//! An operation only enqueues work on a [`Stream`], unless its documentation says that it waits.
//! It panics if its buffers' lengths disagree, which is a bug in the caller.
//!
//! # Example
//!
//! This evaluates `1 + 2x + 3x² + 4x³` at the fourth roots of unity. The function at the end
//! does the same on a GPU.
//!
//! ```
//! use blstrs::Scalar;
//! use tenfold_kernels::ntt::{CpuNtt, Direction, GpuNtt, Order, Transform};
//! use tenfold_kernels::{Gpu, Result, Stream};
//!
//! let transform = Transform::new(Direction::Forward, Order::Natural, Order::Natural);
//! let mut values = [1, 2, 3, 4].map(Scalar::from);
//! CpuNtt::new(2).run(&transform, &mut values);
//! assert_eq!(values[0], Scalar::from(10)); // at x = 1
//! assert_eq!(values[2], -Scalar::from(2)); // at x = −1
//!
//! fn on_a_gpu(gpu: &Gpu, transform: Transform, input: &[Scalar]) -> Result<Vec<Scalar>> {
//!     let stream = Stream::new(gpu)?;
//!     let ntt = GpuNtt::new(&stream, input.len().ilog2())?;
//!     let (prepared, vector) = (ntt.prepare(&stream, transform)?, stream.upload(input)?);
//!     ntt.run(&stream, &prepared, vector.view())?;
//!     stream.read(vector.view())
//! }
//! ```

mod compat;
pub mod compile;
mod curve;
#[doc(hidden)]
pub mod derive;
mod driver;
pub mod emulator;
mod error;
pub mod msm;
pub mod ntt;
mod overtaking;
pub mod points;
pub mod probe;
pub mod rows;
#[doc(hidden)]
pub mod witness;

pub use curve::Curve;
pub use driver::{
    Allocator, Buffer, Event, Gpu, Locked, Occupancy, Pinned, Plain, Spare, Stream, View,
    driver_version, gpu_count,
};
pub use error::{Error, Result};
#[doc(hidden)]
pub use overtaking::Overtaking;
