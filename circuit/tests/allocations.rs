//! A false length in an input causes no large allocation. This test is a program of its own, since it
//! replaces the allocator.

#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use tenfold_circuit::{C1, Claims, Compact, SectorSize, sample};

static LARGEST: AtomicUsize = AtomicUsize::new(0);

struct Watching;

// SAFETY: every request is passed to the system's allocator as it came.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.fetch_max(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's promises are the ones that this needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `System`, with this layout, through `alloc` above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watching = Watching;

#[test]
fn a_false_length_in_the_bincode_allocates_nothing_large() {
    let json = sample(SectorSize::KiB2, 1).to_json();
    let Compact { proof_type, bytes } = Compact::of(&json, &Claims::default()).unwrap();
    let claims = Claims {
        proof_type: Some(proof_type),
        ..Claims::default()
    };
    let is_length = |offset: &usize| bytes[*offset] != 0 && bytes[offset + 1..][..7] == [0; 7];
    let lengths: Vec<_> = (0..bytes.len() - 8).filter(is_length).collect();
    assert!(lengths.len() > 200);

    LARGEST.store(0, Ordering::Relaxed);
    for offset in lengths {
        for lie in [255, 1 << 20, 1 << 32, u64::MAX] {
            let mut bytes = bytes.clone();
            bytes[offset..][..8].copy_from_slice(&lie.to_le_bytes());
            C1::read(&bytes, &claims).unwrap_err();
        }
    }
    let largest = LARGEST.load(Ordering::Relaxed);
    assert!(largest < 256 << 10, "{largest}");
}
