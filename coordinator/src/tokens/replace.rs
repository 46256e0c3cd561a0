//! Replacing the tokens file, so that whoever could read the old one reads the new one, and nobody else.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt as _, fchown};
use std::path::{self, Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use atomic_write_file::unix::OpenOptionsExt as _;
use rustix::fs::{XattrFlags, fsetxattr, getxattr};

/// The extended attribute that holds what `setfacl` grants.
const ACL: &str = "system.posix_acl_access";

/// The file that `path` leads to through any symbolic links. It need not exist yet.
pub(super) fn target(path: &Path) -> io::Result<PathBuf> {
    match path.canonicalize() {
        // A loop of links gives another error, so this recursion ends.
        Err(error) if error.kind() == io::ErrorKind::NotFound => match fs::read_link(path) {
            Ok(next) => target(&path.parent().unwrap_or(path).join(next)),
            Err(_) => path::absolute(path),
        },
        resolved => resolved,
    }
}

/// Puts `text` at `path` atomically. Whoever can read `model` can read it, or else only its owner.
pub(super) fn write(path: &Path, text: &str, model: &Path) -> io::Result<()> {
    let mut file = open_private(path)?;
    file.write_all(text.as_bytes())?;
    if model.try_exists()? {
        copy_access(model, &file)?;
    }
    file.commit()
}

/// Opens the file that will replace `path`. It is created so that only its owner can read it.
pub(super) fn open_private(path: &Path) -> io::Result<AtomicWriteFile> {
    // `preserve_mode` would apply the old mode before the old owner and group.
    AtomicWriteFile::options()
        .mode(0o600)
        .preserve_mode(false)
        .preserve_owner(false)
        .open(path)
}

fn copy_access(from: &Path, to: &File) -> io::Result<()> {
    let old = fs::metadata(from)?;
    let (user, group) = (old.uid(), old.gid());
    fchown(to, Some(user), Some(group)).map_err(|error| {
        io::Error::other(format!(
            "it would no longer belong to user {user} and group {group}, which could lock a \
             coordinator out, so run this as root: {error}"
        ))
    })?;
    let mut acl = vec![0; 64 << 10];
    if let Ok(length) = getxattr(from, ACL, &mut acl[..]) {
        fsetxattr(to, ACL, &acl[..length], XattrFlags::empty())?;
    }
    if old.nlink() > 1 {
        let path = from.display();
        tracing::warn!("{path} has other hard links, and they keep the old tokens");
    }
    to.set_permissions(old.permissions())
}
