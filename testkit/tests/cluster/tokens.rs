//! The tokens file, as people edit it and keep it.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::Path;

use rustix::fs::{XattrFlags, getxattr, setxattr};
use tempfile::TempDir;
use tenfold_client::Client;
use tenfold_coordinator::tokens::{Role, TokenFile};
use tenfold_testkit::until;

use crate::embedded::Embedded;

const HEADER: &str = "# tenfold tokens v1";

fn create(path: &Path, name: &str) {
    let file = TokenFile::new(path.to_owned());
    file.create(name.parse().unwrap(), Role::Worker).unwrap();
}

fn revoke(path: &Path, name: &str) {
    let file = TokenFile::new(path.to_owned());
    file.revoke(&name.parse().unwrap()).unwrap();
}

fn names(path: &Path) -> Result<Vec<String>, String> {
    let holders = TokenFile::new(path.to_owned()).list();
    let holders = holders.map_err(|error| error.to_string())?.into_iter();
    Ok(holders.map(|holder| holder.account.to_string()).collect())
}

fn line(name: &str) -> String {
    format!("{name} worker {}", "ab".repeat(32))
}

#[test]
fn any_encoding_is_read_and_an_edit_leaves_what_release_0_1_reads() {
    let folder = TempDir::new().unwrap();
    let path = &folder.path().join("tokens");
    let (a, b) = (line("a"), line("b"));
    let clean = format!("{HEADER}\n{a}\n{b}\n");
    let marked = format!("\u{feff}{clean}").replace('\n', "\r\n");
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
    let saved: [Vec<u8>; 8] = [
        marked.clone().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        clean.replace('\n', "\r").into(),
        clean.trim_end().into(),
        format!("{a}\n{b}").into(),
        format!("{HEADER}\n{a}\n\u{feff}{HEADER}\n{b}\n").into(),
        format!(
            " {HEADER} \n\t{} \n{b}\n",
            a.replace(" worker ", "\tWorker\u{a0}")
        )
        .into(),
    ];
    for bytes in saved {
        fs::write(path, bytes).unwrap();
        assert_eq!(names(path).unwrap(), ["a", "b"]);
        revoke(path, "b");
        let edited = fs::read_to_string(path).unwrap();
        assert_eq!(edited, format!("{HEADER}\n{a}\n"));
    }
}

#[tokio::test]
async fn comments_lock_nobody_out_and_survive_an_edit() {
    let server = Embedded::start().await;
    let [rented] = server.clients([("rented", Role::Viewer)]).await;
    let path = &server.dir.path().join("tokens");
    let text = fs::read_to_string(path).unwrap();
    let [_, admin, rented_line] = text.lines().collect::<Vec<_>>()[..] else {
        panic!("{text}");
    };
    let notes = format!("\n{admin} # Zoë's\n  \n# {rented_line}\n");
    fs::write(path, format!("\u{feff}\n# ours\n{HEADER}\n{notes}")).unwrap();
    let is_revoked = async || rented.queue().await.is_err_and(|e| e.status() == Some(401));
    until("the token in a comment is refused", is_revoked).await;
    server.client.queue().await.unwrap();

    create(path, "new");
    revoke(path, "new");
    let expected = format!("{HEADER}\n\n# ours\n{}", notes.replace("  \n", "\n"));
    assert_eq!(fs::read_to_string(path).unwrap(), expected);
}

#[tokio::test]
async fn a_new_token_works_at_once() {
    let server = Embedded::start().await;
    for name in ["one", "two", "three"] {
        let token = server.tokens.create(name.parse().unwrap(), Role::Viewer);
        let client = Client::new(&server.url, Some(token.unwrap())).unwrap();
        client.queue().await.unwrap();
    }
}

#[test]
fn a_wrong_line_is_named_but_not_quoted_and_no_edit_drops_it() {
    let folder = TempDir::new().unwrap();
    let path = &folder.path().join("tokens");
    let cases = [
        (
            "a worker tenfold_secret".to_owned(),
            "line 2 is not NAME ROLE HASH: expected a hash",
        ),
        ("tenfold_secret".to_owned(), "expected three words"),
        (line("a").replace("worker", "secret"), "expected submitter"),
        (line("secret!"), "expected a name"),
        ("s\0e\0c\0".to_owned(), "save the file as UTF-8"),
        ("# tenfold tokens v2".to_owned(), "version 2"),
    ];
    for (line, expected) in cases {
        let text = format!("{HEADER}\r\n{line}\r\n");
        fs::write(path, &text).unwrap();
        let error = names(path).unwrap_err();
        assert!(
            error.contains(expected) && !error.contains("secret"),
            "{error}"
        );
        let created = TokenFile::new(path.clone()).create("b".parse().unwrap(), Role::Admin);
        assert!(created.is_err() && fs::read_to_string(path).unwrap() == text);
    }
    // An empty file is not a revocation of every token, but it can be given its first.
    fs::write(path, "").unwrap();
    assert!(names(path).unwrap_err().contains("holds no token"));
    create(path, "first");
    revoke(path, "first");
    assert_eq!(names(path), Ok(Vec::new()));
}

#[test]
fn an_edit_follows_links_even_to_a_file_that_does_not_exist_yet() {
    let folder = TempDir::new().unwrap();
    let [link, target] = ["link", "real/tokens"].map(|name| folder.path().join(name));
    fs::create_dir(folder.path().join("real")).unwrap();
    symlink("real/next", &link).unwrap();
    symlink("tokens", folder.path().join("real/next")).unwrap();
    create(&link, "a");
    create(&link, "b");
    revoke(&link, "a");
    assert!(link.is_symlink());
    assert_eq!(names(&target).unwrap(), ["b"]);
}

#[test]
#[ignore = "needs root, and a file system with ACLs"]
fn an_edit_by_root_keeps_the_owner_the_group_and_the_acl() {
    const ACL: &str = "system.posix_acl_access";
    let folder = TempDir::new().unwrap();
    let path = &folder.path().join("tokens");
    create(path, "a");
    chown(path, Some(1234), Some(5678)).unwrap();
    // What `setfacl -m u:4321:r` stores: a version, and then each entry's tag, permissions and id.
    let entries: [(u32, u32, u32); 5] = [
        (1, 6, !0),
        (2, 4, 4321),
        (4, 0, !0),
        (16, 4, !0),
        (32, 0, !0),
    ];
    let words = entries
        .iter()
        .flat_map(|(tag, bits, id)| [tag | bits << 16, *id]);
    let acl: Vec<u8> = [2]
        .into_iter()
        .chain(words)
        .flat_map(u32::to_le_bytes)
        .collect();
    setxattr(path, ACL, &acl, XattrFlags::empty()).unwrap();

    revoke(path, "a");
    let kept = fs::metadata(path).unwrap();
    assert_eq!(
        (kept.uid(), kept.gid(), kept.mode() & 0o777),
        (1234, 5678, 0o640)
    );
    let mut stored = [0; 256];
    let length = getxattr(path, ACL, &mut stored[..]).unwrap();
    assert_eq!(stored[..length], acl);
}
