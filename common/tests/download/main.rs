//! Every download ends in the right file or a clear error, and never in a bad file under its name.

mod gateway;

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use tempfile::TempDir;
use tenfold_common::download::{DownloadError, Downloader, Source, Wanted};

use self::gateway::{CID, Conduct, Gateway};

const NAME: &str = "key.params";
const RANGE: usize = 10_000;

static FILE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; 9 * RANGE + 123];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
});

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn part(&self) -> PathBuf {
        self.0.path().join(format!("{NAME}.part"))
    }

    /// Fetches, and checks that the file is either right or absent.
    async fn fetch_from(&self, source: &str) -> Result<bool, String> {
        let source = Source::open(&source.to_owned().into(), &Default::default());
        let mut downloader = Downloader::new(source.map_err(|error| error.to_string())?);
        (
            downloader.range_bytes,
            downloader.parallel,
            downloader.tries,
        ) = (RANGE as u64, 3, 3);
        let wanted = Wanted {
            name: NAME.to_owned(),
            cid: CID.to_owned(),
            digest: hex::encode(&blake2b_simd::blake2b(&FILE).as_bytes()[..16]),
        };
        let outcome = downloader
            .fetch(&wanted, self.0.path(), &|_, _| {}, |_| {})
            .await;
        let stored = fs::read(self.0.path().join(NAME)).ok();
        assert!(
            stored == outcome.is_ok().then(|| FILE.clone()),
            "{outcome:?}"
        );
        outcome.map_err(|error: DownloadError| error.to_string())
    }

    async fn fetch(&self, conduct: fn(usize) -> Conduct) -> (Result<bool, String>, Gateway) {
        let gateway = Gateway::start(&FILE, conduct).await;
        (self.fetch_from(&gateway.url).await, gateway)
    }
}

#[tokio::test]
async fn a_file_comes_in_ranges_and_only_once() {
    let folder = Folder::new();
    let (outcome, gateway) = folder.fetch(|_| Conduct::Honest).await;
    assert_eq!((outcome, gateway.bytes_asked()), (Ok(true), 1 + FILE.len()));
    assert_eq!(gateway.requests.lock().unwrap().len(), 1 + 10);
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 1);
    let (outcome, gateway) = folder.fetch(|_| Conduct::Honest).await;
    assert_eq!((outcome, gateway.bytes_asked()), (Ok(false), 0));
}

#[tokio::test]
async fn a_fault_that_passes_ends_in_the_right_file() {
    fn once(number: usize, conduct: Conduct) -> Conduct {
        if number == 5 {
            conduct
        } else {
            Conduct::Honest
        }
    }
    let conducts: [fn(usize) -> Conduct; 9] = [
        |_| Conduct::Cut(4000),
        |_| Conduct::IgnoresRange(usize::MAX),
        |number| Conduct::IgnoresRange(20_000 * number),
        |number| {
            if number < 5 {
                Conduct::Honest
            } else {
                Conduct::IgnoresRange(usize::MAX)
            }
        },
        |number| once(number, Conduct::WebPage),
        |number| once(number, Conduct::Status(503)),
        |number| once(number, Conduct::Cut(0)),
        |number| once(number, Conduct::WrongRange),
        |number| once(number, Conduct::Redirects),
    ];
    for (case, conduct) in conducts.into_iter().enumerate() {
        assert_eq!(
            Folder::new().fetch(conduct).await.0,
            Ok(true),
            "case {case}"
        );
    }
}

#[tokio::test]
async fn a_fault_that_lasts_is_named() {
    type Case = (fn(usize) -> Conduct, &'static str);
    let cases: [Case; 7] = [
        (|_| Conduct::Status(404), "404 Not Found for QmTheFile"),
        (|_| Conduct::Status(502), "502 Bad Gateway"),
        (|_| Conduct::WebPage, "a web page instead of the file"),
        (|_| Conduct::Cut(0), "the gateway failed"),
        (|_| Conduct::WrongRange, "another range"),
        (|_| Conduct::Flips(55_555), "has the digest"),
        (
            |_| Conduct::Claims(1 << 60),
            "1152921504606846976 more are needed",
        ),
    ];
    for (conduct, expected) in cases {
        let folder = Folder::new();
        let error = folder.fetch(conduct).await.0.unwrap_err();
        assert!(error.contains(expected), "{error}");
        assert!(FILE.starts_with(&fs::read(folder.part()).unwrap_or_default()));
        assert_eq!(folder.fetch(|_| Conduct::Honest).await.0, Ok(true));
    }
}

#[tokio::test]
async fn a_later_try_resumes() {
    let folder = Folder::new();
    let dies = |number| {
        if number < 7 {
            Conduct::Honest
        } else {
            Conduct::Status(404)
        }
    };
    folder.fetch(dies).await.0.unwrap_err();
    let kept = fs::read(folder.part()).unwrap().len();
    assert!(kept >= 4 * RANGE);
    let (outcome, gateway) = folder.fetch(|_| Conduct::Honest).await;
    assert_eq!(
        (outcome, gateway.bytes_asked()),
        (Ok(true), 1 + FILE.len() - kept)
    );
}

#[tokio::test]
async fn whatever_an_earlier_try_left_ends_in_the_right_file() {
    for left in [vec![0; 500], FILE.clone(), [&FILE[..], b"more"].concat()] {
        for conduct in [|_| Conduct::Honest, |_| Conduct::IgnoresRange(usize::MAX)] {
            let folder = Folder::new();
            fs::write(folder.part(), &left).unwrap();
            assert_eq!(folder.fetch(conduct).await.0, Ok(true));
        }
    }
}

#[tokio::test]
async fn a_disk_that_fills_up_is_named() {
    let folder = Folder::new();
    std::os::unix::fs::symlink("/dev/full", folder.part()).unwrap();
    let error = folder.fetch(|_| Conduct::Honest).await.0.unwrap_err();
    assert!(error.contains("key.params.part: No space left"), "{error}");
}

#[tokio::test]
async fn two_fetches_at_once_download_the_file_once() {
    let (folder, gateway) = (
        Folder::new(),
        Gateway::start(&FILE, |_| Conduct::Honest).await,
    );
    let outcomes = tokio::join!(
        folder.fetch_from(&gateway.url),
        folder.fetch_from(&gateway.url)
    );
    assert_ne!(outcomes.0.unwrap(), outcomes.1.unwrap());
    assert_eq!(gateway.bytes_asked(), 1 + FILE.len());
}

#[tokio::test]
async fn a_store_has_files_by_name() {
    let (folder, store) = (Folder::new(), TempDir::new().unwrap());
    let source = store.path().to_str().unwrap();
    assert!(
        folder
            .fetch_from(source)
            .await
            .unwrap_err()
            .contains("does not have it")
    );
    fs::write(store.path().join(NAME), &*FILE).unwrap();
    assert_eq!(folder.fetch_from(source).await, Ok(true));
    let error = folder.fetch_from("gateway.example/ipfs").await.unwrap_err();
    assert!(error.contains("neither a URL nor a folder"), "{error}");
}
