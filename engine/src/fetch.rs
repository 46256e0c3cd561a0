//! Downloading key files, and checking them against their published digests.

use std::path::{Path, PathBuf};

use tenfold_circuit::{CircuitSpec, KeyDir, KeyError, Kind, Pin, Published, SRS_FILE_NAME};
use tenfold_common::download::{DownloadError, Downloader, RemoteFile, Source};
use tokio::task::block_in_place;

use crate::downloads::Downloads;
use crate::progress::Progress;

/// Why key files cannot be fetched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FetchError {
    /// A key or the list of test keys is unreadable, or the folder must not hold test keys.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The list of test keys lacks a file.
    #[error("{} does not list {name}", list.display())]
    NotListed {
        /// The list's path.
        list: PathBuf,
        /// The file's name.
        name: String,
    },
    /// The list of test keys has something other than a digest for a file.
    #[error("{}: the digest of {name} should be the first 32 digits that `b2sum` prints", list.display())]
    BadDigest {
        /// The list's path.
        list: PathBuf,
        /// The file's name.
        name: String,
    },
    /// The download of the named file failed. Another try resumes it.
    #[error("cannot fetch {0}")]
    Download(String, #[source] DownloadError),
    /// The folder already has a file of this name, with other content.
    #[error("cannot fetch {0}: a file of that name is in the way: move it, and fetch again")]
    InTheWay(String, #[source] KeyError),
}

/// The names of the files that a coordinator needs. Only PoRep is ever aggregated, with the SRS.
pub fn verifying_files(circuits: &[CircuitSpec]) -> Vec<String> {
    let keys = circuits.iter().map(|circuit| circuit.vk_file_name());
    let has_porep = circuits.iter().any(|circuit| circuit.kind() == Kind::PoRep);
    (keys.chain(has_porep.then(|| SRS_FILE_NAME.to_owned()))).collect()
}

/// The names of the files that a worker needs.
pub fn proving_files(circuits: &[CircuitSpec]) -> Vec<String> {
    let names = |circuit: &CircuitSpec| [circuit.vk_file_name(), circuit.params_file_name()];
    circuits.iter().flat_map(names).collect()
}

/// The same, with the derived key in place of the stock one for each circuit that has a pin.
pub fn pinned_files(circuits: &[CircuitSpec], keys: &KeyDir) -> Vec<String> {
    let names = |&circuit: &CircuitSpec| match keys.pin(circuit) {
        Some(_) => vec![circuit.vk_file_name(), circuit.derived_file_name()],
        None => proving_files(&[circuit]),
    };
    circuits.iter().flat_map(names).collect()
}

/// The files that a worker fetches at its start, the verifying keys first. It needs none for a circuit
/// whose derived key was put in the folder without a pin.
pub fn worker_files(circuits: &[CircuitSpec], keys: &KeyDir) -> Result<Vec<String>, KeyError> {
    let mut wanted = Vec::new();
    for &circuit in circuits {
        if keys.pin(circuit).is_some() || !keys.proving_file(circuit)?.is_derived {
            wanted.push(circuit);
        }
    }
    let mut files = pinned_files(&wanted, keys);
    files.sort_by_key(|name| !wanted.iter().any(|it| it.vk_file_name() == *name));
    Ok(files)
}

/// Finds the files' CIDs and digests. A derived key's digest is its pin. The others are in `test_list` if there is one, or else in Filecoin's list.
///
/// # Panics
/// If Filecoin's list is used and lacks a name. It has all those that this module returns.
pub fn look_up(
    names: &[String],
    test_list: Option<&Path>,
    keys: &KeyDir,
) -> Result<Vec<Published>, FetchError> {
    let pinned = |name: &String| keys.pins().map(Pin::published).find(|it| it.name == *name);
    let Some(path) = test_list else {
        let listed = |name: &String| pinned(name).or_else(|| Published::ceremony(name));
        let find = |name| listed(name).expect("Filecoin lists every stock key");
        return Ok(names.iter().map(find).collect());
    };
    keys.refuse_if_protected()?;
    let list = Published::list(path)?;
    let find = |name: &String| {
        let entry = pinned(name).or_else(|| list.iter().find(|it| it.name == *name).cloned());
        let (list, name) = (path.to_owned(), name.clone());
        match entry {
            None => Err(FetchError::NotListed { list, name }),
            Some(entry) if is_digest(&entry.digest) => Ok(entry),
            Some(_) => Err(FetchError::BadDigest { list, name }),
        }
    };
    names.iter().map(find).collect()
}

fn is_digest(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Downloads the files that the folder lacks, and checks those that it has. It tells `downloads` of
/// each. It needs a multi-threaded tokio runtime.
///
/// # Panics
/// If there is no source.
pub async fn fetch(
    files: &[Published],
    sources: Vec<Source>,
    keys: &KeyDir,
    downloads: &Downloads,
    progress: &dyn Progress,
) -> Result<(), FetchError> {
    let downloader = Downloader::with_sources(sources);
    for file in files {
        fetch_one(&downloader, file, keys, progress).await?;
        downloads.finish(&file.name);
    }
    Ok(())
}

async fn fetch_one(
    downloader: &Downloader,
    file: &Published,
    keys: &KeyDir,
    progress: &dyn Progress,
) -> Result<(), FetchError> {
    // This fails, and says why, if the folder is a file or may not be entered.
    keys.has(&file.name)?;
    let folder = keys.path();
    let remote = RemoteFile {
        name: file.name.clone(),
        cid: file.cid.clone(),
        digest: file.digest.clone(),
    };
    // A key's name is too long for a label, so it goes into the span instead.
    let extension = file.name.rsplit('.').next().unwrap_or_default();
    let step = tracing::info_span!("fetch", file = file.name)
        .in_scope(|| progress.start(&format!("fetching a .{extension}")));
    let received = |done, total| step.bytes(done, total);
    let fetched = downloader.fetch(&remote, folder, &received, |path| file.remember(path));
    let is_new = (fetched.await).map_err(|error| FetchError::Download(file.name.clone(), error))?;
    if is_new {
        tracing::info!(file = file.name, "fetched and checked");
        return Ok(());
    }
    let checked = block_in_place(|| file.check(&folder.join(&file.name)));
    checked.map_err(|error| match error {
        KeyError::Unusable { .. } => FetchError::InTheWay(file.name.clone(), error),
        unreadable => unreadable.into(),
    })
}
