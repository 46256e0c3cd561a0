//! The object store, which holds the inputs and proofs of partitions.
//!
//! Each job has one folder. The store needs no conditional writes, because races between attempts
//! are settled in the job's record.

mod bucket;
mod folder;
mod open;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

pub use self::bucket::Bucket;
#[doc(hidden)]
pub use self::folder::check_disk;
pub use self::open::BucketOptions;
use crate::protocol::ObjectLocation;

/// An object's address in the store.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectKey {
    /// Its job's folder.
    pub folder: String,
    /// Its name in that folder.
    pub name: String,
}

/// What a presigned URL allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// GET.
    Read,
    /// PUT.
    Write,
}

/// An object could not be stored or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ObjectError {
    /// There is no such object.
    #[error("the object does not exist")]
    Missing,
    /// The object is larger than the reader allows.
    #[error("the object has {size} bytes, and the limit is {limit}")]
    TooLarge {
        /// Its size.
        size: u64,
        /// The reader's limit.
        limit: usize,
    },
    /// The store is misconfigured, cannot be reached, or refused.
    #[error("object store: {0}")]
    Store(String),
}

/// An object store.
#[async_trait]
pub trait Objects: Send + Sync {
    /// Stores an object atomically and durably.
    async fn put(&self, key: &ObjectKey, bytes: Bytes) -> Result<(), ObjectError>;

    /// Like [`put`](Self::put), but it need not wait for the disk. A crash may then damage the object.
    #[doc(hidden)]
    async fn put_unsynced(&self, key: &ObjectKey, bytes: Bytes) -> Result<(), ObjectError> {
        self.put(key, bytes).await
    }

    /// Reads an object, unless it has more than `limit` bytes.
    async fn get(&self, key: &ObjectKey, limit: usize) -> Result<Bytes, ObjectError>;

    /// A presigned URL for this one object, or `None` if the store cannot sign, as a folder cannot.
    async fn presign(
        &self,
        key: &ObjectKey,
        access: Access,
        lifetime: Duration,
    ) -> Result<Option<ObjectLocation>, ObjectError>;

    /// Every folder that holds an object.
    async fn folders(&self) -> Result<Vec<String>, ObjectError>;

    /// Deletes a folder's objects, if it has any.
    async fn delete_folder(&self, folder: &str) -> Result<(), ObjectError>;

    /// Succeeds if the store answers, and the bucket exists.
    async fn check(&self) -> Result<(), ObjectError>;

    /// Succeeds if the store takes writes, and seems to have room for `bytes` more. It leaves nothing
    /// behind. The default tries nothing.
    async fn check_writes(&self, _bytes: u64) -> Result<(), ObjectError> {
        Ok(())
    }
}
