//! Objects in a cloud bucket or a local folder, through `object_store`.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::signer::{Method, Signer};
use object_store::{GetOptions, GetResult, ObjectStore, ObjectStoreExt};

use super::folder::Folder;
use super::{Access, ObjectError, ObjectKey, Objects};
use crate::protocol::ObjectLocation;
use crate::text::describe;
use crate::time::Timestamp;

/// The largest object that is uploaded to learn whether a cloud bucket has room.
const MAX_PROBE_BYTES: u64 = 8 << 20;

/// The name of that object. Some stores limit the rate of writes to one name, so coordinators should
/// not share one. There are few names, so that the probes which crashes leave behind are overwritten.
static PROBE: LazyLock<String> = LazyLock::new(|| format!("probe-{}", Timestamp::now().0 % 64));

/// An object store in S3, GCS, Azure or a local folder.
pub struct Bucket {
    pub(super) store: Arc<dyn ObjectStore>,
    /// Set if the store is a local folder.
    pub(super) folder: Option<Folder>,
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

    /// Runs one operation on the store.
    async fn run<T: Send + 'static, F>(
        &self,
        operation: impl FnOnce(Arc<dyn ObjectStore>) -> F,
    ) -> Result<T, ObjectError>
    where
        F: Future<Output = Result<T, ObjectError>> + Send + 'static,
    {
        let operation = operation(self.store.clone());
        match &self.folder {
            Some(folder) => folder.run(operation).await,
            None => operation.await,
        }
    }
}

#[async_trait]
impl Objects for Bucket {
    async fn put(&self, key: &ObjectKey, bytes: Bytes) -> Result<(), ObjectError> {
        let path = self.path(key);
        self.run(|store| async move { Ok(store.put(&path, bytes.into()).await.map(drop)?) })
            .await
    }

    async fn put_unsynced(&self, key: &ObjectKey, bytes: Bytes) -> Result<(), ObjectError> {
        let Some(folder) = &self.folder else {
            return self.put(key, bytes).await;
        };
        let (store, path) = (folder.unsynced.clone(), self.path(key));
        let put = async move { Ok(store.put(&path, bytes.into()).await.map(drop)?) };
        folder.run(put).await
    }

    async fn get(&self, key: &ObjectKey, limit: usize) -> Result<Bytes, ObjectError> {
        let path = self.path(key);
        self.run(|store| async move {
            let object = match store.get(&path).await {
                Err(object_store::Error::NotFound { .. }) => return Err(ObjectError::Missing),
                other => other?,
            };
            // A worker can upload any size with a presigned URL, so check the size before reading.
            let size = object.meta.size;
            if size > limit as u64 {
                return Err(ObjectError::TooLarge { size, limit });
            }
            Ok(object.bytes().await?)
        })
        .await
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
        let root = self.root.clone();
        self.run(|store| async move {
            let listing = store.list_with_delimiter(Some(&root)).await?;
            let names = listing.common_prefixes.iter().filter_map(Path::filename);
            Ok(names.map(str::to_owned).collect())
        })
        .await
    }

    async fn delete_folder(&self, folder: &str) -> Result<(), ObjectError> {
        let folder = self.folder_path(folder);
        let local = self.folder.as_ref().zip(folder.filename());
        let local = local.map(|(local, name)| local.subfolder(name));
        self.run(|store| async move {
            let paths = store.list(Some(&folder)).map_ok(|object| object.location);
            let mut deletions = store.delete_stream(paths.boxed());
            let mut outcome = Ok(());
            while let Some(deletion) = deletions.next().await {
                match deletion {
                    // Another coordinator may be deleting the same folder.
                    Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                    // One object that cannot be deleted must not keep the others.
                    Err(error) => outcome = outcome.and(Err(error.into())),
                }
            }
            // A write that failed may have left an empty folder or a temporary file, which are not listed.
            if let Some(local) = local
                && let Err(error) = tokio::fs::remove_dir_all(&local).await
                && error.kind() != std::io::ErrorKind::NotFound
            {
                let detail = format!("cannot delete {}: {error}", local.display());
                return outcome.and(Err(ObjectError::Store(detail)));
            }
            outcome
        })
        .await
    }

    async fn check(&self) -> Result<(), ObjectError> {
        // Unlike reading a missing object, listing fails when the bucket itself is missing.
        let nothing = self.folder_path("probe");
        self.run(
            |store| async move { Ok(store.list_with_delimiter(Some(&nothing)).await.map(drop)?) },
        )
        .await
    }

    async fn check_writes(&self, bytes: u64) -> Result<(), ObjectError> {
        if let Some(folder) = &self.folder {
            return folder.check_writes(bytes).await;
        }
        let path = self.root.clone().join(PROBE.as_str());
        let content = vec![0; bytes.clamp(1, MAX_PROBE_BYTES) as usize];
        self.store.put(&path, content.into()).await?;
        // A store that only refuses deletions still serves jobs, and the collector reports it.
        let _ = self.store.delete(&path).await;
        Ok(())
    }
}
