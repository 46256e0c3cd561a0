//! With several sources, a download needs only one that works.

use std::fs;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::gateway::{Behaviour, Gateway};
use crate::{FILE, Folder, NAME, RANGE, downloader};

#[tokio::test]
async fn any_fault_of_the_first_source_costs_one_file_a_turn() {
    let faults: [fn(usize) -> Behaviour; 7] = [
        |_| Behaviour::Claims(1 << 60),
        |_| Behaviour::Status(404),
        |_| Behaviour::Status(403),
        |_| Behaviour::Status(503),
        |_| Behaviour::WebPage,
        |_| Behaviour::Cut(0),
        |_| Behaviour::Flips(55_555),
    ];
    for fault in faults {
        let first = Gateway::start(&FILE, fault).await;
        let second = Gateway::start(&FILE, |_| Behaviour::Correct).await;
        let downloader = downloader(&[&first.url, &second.url]).unwrap();
        assert_eq!(Folder::new().fetch_with(&downloader).await, Ok(true));
        let asked = first.bytes_asked();
        assert_eq!(Folder::new().fetch_with(&downloader).await, Ok(true));
        assert!(asked > 0 && first.bytes_asked() == asked);
    }
}

#[tokio::test]
async fn a_failing_source_is_left_long_before_its_tries_are_used() {
    let first = Gateway::start(&FILE, |_| Behaviour::Status(503)).await;
    let second = Gateway::start(&FILE, |_| Behaviour::Correct).await;
    let mut downloader = downloader(&[&first.url, &second.url]).unwrap();
    downloader.tries = 30;
    assert_eq!(Folder::new().fetch_with(&downloader).await, Ok(true));
    assert!(first.requests.lock().unwrap().len() <= 8);
}

#[tokio::test]
async fn a_slow_source_is_left_for_one_that_has_not_been_tried() {
    let stalls = |number| match number {
        0 => Behaviour::Correct,
        _ => Behaviour::Stalls,
    };
    let first = Gateway::start(&FILE, stalls).await;
    let second = Gateway::start(&FILE, |_| Behaviour::Correct).await;
    let mut downloader = downloader(&[&first.url, &second.url]).unwrap();
    downloader.range_time = Duration::from_millis(100);
    assert_eq!(Folder::new().fetch_with(&downloader).await, Ok(true));
    assert!(first.requests.lock().unwrap().len() <= 1 + downloader.parallel);
}

#[tokio::test]
async fn a_source_with_a_stub_or_half_a_copy_costs_no_byte_that_has_arrived() {
    let (folder, store) = (Folder::new(), tempfile::tempdir().unwrap());
    let arrived = &FILE[..5 * RANGE];
    fs::write(folder.part(), arrived).unwrap();
    let stub = Gateway::start(br#"{"error":"busy"}"#, |_| {
        Behaviour::IgnoresRange(usize::MAX)
    })
    .await;
    let error = folder.fetch_from(&stub.url).await.unwrap_err();
    assert!(error.contains("has only 16 bytes"), "{error}");
    for (length, fault) in [(RANGE, "has only 10000 bytes"), (0, "is empty")] {
        fs::write(store.path().join(NAME), &FILE[..length]).unwrap();
        let error = folder
            .fetch_from(store.path().to_str().unwrap())
            .await
            .unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
    assert_eq!(fs::read(folder.part()).unwrap(), arrived);
}

#[tokio::test]
async fn the_next_source_goes_on_from_where_the_first_stopped() {
    let dies = |number| match number {
        0..7 => Behaviour::Correct,
        _ => Behaviour::Status(404),
    };
    let first = Gateway::start(&FILE, dies).await;
    let second = Gateway::start(&FILE, |_| Behaviour::Correct).await;
    let downloader = downloader(&[&first.url, &second.url]).unwrap();
    assert_eq!(Folder::new().fetch_with(&downloader).await, Ok(true));
    assert!((2..=1 + FILE.len() - 4 * RANGE).contains(&second.bytes_asked()));
}

#[tokio::test]
async fn a_source_that_sent_wrong_bytes_and_died_does_not_spoil_the_next() {
    let spoils = |number| match number {
        0..7 => Behaviour::Flips(5),
        _ => Behaviour::Status(404),
    };
    let first = Gateway::start(&FILE, spoils).await;
    let second = Gateway::start(&FILE, |_| Behaviour::Correct).await;
    let downloader = downloader(&[&first.url, &second.url]).unwrap();
    assert_eq!(Folder::new().fetch_with(&downloader).await, Ok(true));
}

#[tokio::test]
async fn a_source_that_was_down_is_tried_again_once_the_others_fail() {
    let recovers = |number| match number {
        0..3 => Behaviour::Status(503),
        _ => Behaviour::Correct,
    };
    let first = Gateway::start(&FILE, recovers).await;
    let second = Gateway::start(&FILE, |_| Behaviour::Status(404)).await;
    let downloader = downloader(&[&first.url, &second.url]).unwrap();
    assert_eq!(Folder::new().fetch_with(&downloader).await, Ok(true));
    assert_eq!(second.requests.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn the_error_names_each_source_and_its_fault_but_no_secret() {
    let gateway = Gateway::start(&FILE, |_| Behaviour::Status(502)).await;
    let with_password = gateway.url.replace("://", "://user:hunter2@");
    let empty = tempfile::tempdir().unwrap();
    let empty = empty.path().to_str().unwrap();
    let downloader = downloader(&[&with_password, empty]).unwrap();
    let host = gateway.url.trim_end_matches("/ipfs/");
    assert_eq!(
        Folder::new().fetch_with(&downloader).await.unwrap_err(),
        format!(
            "{host}: the gateway answers 502 Bad Gateway for QmTheFile; \
             {empty}: the store does not have it"
        )
    );
}

#[tokio::test]
async fn a_mirror_is_asked_for_a_cid_only_once_and_then_by_name() {
    let server = Gateway::start(&FILE, |_| Behaviour::Correct).await;
    let at = |path| server.url.replace("/ipfs/", path);
    for path in ["/keys/", "/keys"] {
        assert_eq!(Folder::new().fetch_from(&at(path)).await, Ok(true));
        assert_eq!(server.strays.swap(0, Ordering::SeqCst), 1);
    }
    let error = Folder::new().fetch_from(&at("/other")).await.unwrap_err();
    let both =
        format!("404 Not Found for QmTheFile, and the server answers 404 Not Found for {NAME}");
    assert!(error.ends_with(&both), "{error}");
}

#[test]
fn a_mistyped_source_is_refused_and_not_created() {
    let folder = tempfile::tempdir().unwrap();
    let absent = format!("file://{}/absent", folder.path().display());
    for (source, fault) in [
        (absent.as_str(), "neither a URL nor a folder"),
        ("", "neither a URL nor a folder"),
        ("ipfs://QmTheFile", "must start with http://, https://"),
    ] {
        let error = downloader(&[source]).err().unwrap();
        assert!(error.contains(fault), "{error}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}
