//! Copies from page-locked host memory never outlive the memory that they read.

use std::sync::Arc;

use tenfold_kernels::{Buffer, Locked, Stream};

fn array_and_target(stream: &Stream) -> (Locked<u32>, Buffer<u32>) {
    let mut array = Locked::new(stream.gpu(), 4).unwrap();
    array.items_mut().copy_from_slice(&[1, 2, 3, 4]);
    (array, Buffer::new(stream.gpu(), 2).unwrap())
}

pub fn a_stream_keeps_a_shared_array_until_its_copies_end(stream: &Stream) {
    let (array, target) = array_and_target(stream);
    let mut array = Arc::new(array);
    for first in [0, 1] {
        stream.send_shared(&array, first, target.view()).unwrap();
    }
    assert_eq!(Arc::strong_count(&array), 2);
    assert_eq!(stream.read(target.view()).unwrap(), [2, 3]);
    assert!(Arc::get_mut(&mut array).is_some());

    let short_lived = Stream::new(stream.gpu()).unwrap();
    short_lived.send_shared(&array, 2, target.view()).unwrap();
    drop(short_lived);
    Arc::get_mut(&mut array).unwrap().items_mut().fill(0);
    assert_eq!(stream.read(target.view()).unwrap(), [3, 4]);
}

#[allow(deprecated)]
pub fn the_deprecated_fetch_ends_with_its_borrow(stream: &Stream) {
    // The emulator delays only half of its copies.
    for _ in 0..8 {
        let (mut array, target) = array_and_target(stream);
        stream.fetch(&array, 1, target.view()).unwrap();
        array.items_mut().fill(0);
        assert_eq!(stream.read(target.view()).unwrap(), [2, 3]);
    }
}
