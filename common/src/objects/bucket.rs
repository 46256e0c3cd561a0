//! Objects in a cloud bucket or a local folder, through `object_store`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::signer::{Method, Signer};
use object_store::{GetOptions, GetResult, ObjectStore, ObjectStoreExt};

use super::{Access, ObjectError, ObjectKey, Objects};
use crate::protocol::ObjectLocation;
use crate::text::describe;

/// An object store in S3, GCS, Azure or a local folder.
pub struct Bucket {
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) signer: Option<Arc<dyn Signer>>,
    /// Headers that a presigned PUT needs.
    pub(super) put_headers: &'static [(&'static str, &'static str)],
    /// The prefix of all jobs' objects: the URL's prefix, and then the version of the layout.
    pub(super) root: Path,
}

impl From<object_store::Error> for ObjectError {
    fn from(error: object_store::Error) -> Self {
        Self::Store(describe(&error))
    }
}

impl Bucket {
    /// Reads `PREFIX/name`, where the URL gave `PREFIX`. Jobs' objects are deeper, under `root`.
    pub(crate) async fn get_under_prefix(
        &self,
        name: &str,
        options: GetOptions,
    ) -> object_store::Result<GetResult> {
        let path = self.root.parent().unwrap_or_default().join(name);
        self.store.get_opts(&path, options).await
    }

    fn folder_path(&self, folder: &str) -> Path {
        self.root.clone().join(folder)
    }

    fn path(&self, key: &ObjectKey) -> Path {
        self.folder_path(&key.folder).join(key.name.as_str())
    }
}

#[async_trait]
impl Objects for Bucket {
    async fn put(&self, key: &ObjectKey, bytes: Bytes) -> Result<(), ObjectError> {
        self.store.put(&self.path(key), bytes.into()).await?;
        Ok(())
    }

    async fn get(&self, key: &ObjectKey, limit: usize) -> Result<Bytes, ObjectError> {
        let object = match self.store.get(&self.path(key)).await {
            Err(object_store::Error::NotFound { .. }) => return Err(ObjectError::Missing),
            other => other?,
        };
        // A worker can upload any size with a presigned URL, so check the size before reading.
        let size = object.meta.size;
        if size > limit as u64 {
            return Err(ObjectError::TooLarge { size, limit });
        }
        Ok(object.bytes().await?)
    }

    async fn presign(
        &self,
        key: &ObjectKey,
        access: Access,
        lifetime: Duration,
    ) -> Result<Option<ObjectLocation>, ObjectError> {
        let Some(signer) = &self.signer else {
            return Ok(None);
        };
        let (method, headers) = match access {
            Access::Read => (Method::GET, &[][..]),
            Access::Write => (Method::PUT, self.put_headers),
        };
        let url = signer.signed_url(method, &self.path(key), lifetime).await?;
        let headers = headers.iter().map(|&(k, v)| (k.to_owned(), v.to_owned()));
        Ok(Some(ObjectLocation::Presigned {
            url: String::from(url).into(),
            headers: headers.collect(),
        }))
    }

    async fn folders(&self) -> Result<Vec<String>, ObjectError> {
        let listing = self.store.list_with_delimiter(Some(&self.root)).await?;
        let names = listing.common_prefixes.iter().filter_map(Path::filename);
        Ok(names.map(str::to_owned).collect())
    }

    async fn delete_folder(&self, folder: &str) -> Result<(), ObjectError> {
        let objects = self.store.list(Some(&self.folder_path(folder)));
        let paths = objects.map_ok(|object| object.location).boxed();
        let mut deletions = self.store.delete_stream(paths);
        while let Some(deletion) = deletions.next().await {
            match deletion {
                // Another coordinator may be deleting the same folder.
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    async fn check(&self) -> Result<(), ObjectError> {
        // Unlike reading a missing object, listing fails when the bucket itself is missing.
        let nothing = self.folder_path("probe");
        self.store.list_with_delimiter(Some(&nothing)).await?;
        Ok(())
    }
}
