//! The tokens file, which has one line for each secret, `NAME ROLE HASH`, and the limits file beside it.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tenfold_common::api::{NewToken, Role, SecretAge, TokenLimits, TokenSource, TokenView};
use tenfold_common::ids::Account;
use tenfold_common::secret::Secret;
use tenfold_common::text;
use tenfold_common::time::Timestamp;

use super::format::Contents;
use super::limits_file::LimitsFile;
use super::{Edit, Holder, new_secret, replace, views};

/// The token file could not be read or changed.
#[derive(Debug, thiserror::Error)]
#[error("token file {}: {detail}", path.display())]
pub struct TokenError {
    path: PathBuf,
    detail: String,
}

fn error_in<E: ToString>(path: &Path) -> impl Fn(E) -> TokenError {
    move |detail| TokenError {
        path: path.to_owned(),
        detail: detail.to_string(),
    }
}

/// A file of tokens. Their limits are in a second file, whose name has `.limits` added.
#[derive(Clone, Debug)]
pub struct TokenFile {
    path: PathBuf,
}

impl TokenFile {
    /// The file at `path`, which need not exist yet.
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }

    /// The file itself and its limits file. If the path is a symbolic link, both are at its target.
    fn targets(&self) -> Result<(PathBuf, PathBuf), TokenError> {
        let tokens = replace::target(&self.path).map_err(error_in(&self.path))?;
        let limits = tokens.with_added_extension("limits");
        Ok((tokens, replace::target(&limits).map_err(error_in(&limits))?))
    }

    fn read(&self) -> Result<Contents, TokenError> {
        let text = text::read_file(&self.path).map_err(error_in(&self.path))?;
        text.parse().map_err(error_in(&self.path))
    }

    /// The holder of every secret.
    pub fn list(&self) -> Result<Vec<Holder>, TokenError> {
        Ok(self.list_with_warnings()?.0)
    }

    /// [`list`](Self::list) and [`unused_limits`](Self::unused_limits), from one read.
    pub(super) fn list_with_warnings(&self) -> Result<(Vec<Holder>, Vec<String>), TokenError> {
        let contents = self.read()?;
        // An editor empties the file for a moment as it saves. If that revoked every token, every
        // worker would exit.
        if contents.is_blank() {
            return Err(error_in(&self.path)(
                "it holds no token: add one with `tenfold tokens create`",
            ));
        }
        self.with_limits(&contents)
    }

    /// A warning for each table of limits that names no token of the file. That is no error, since
    /// commenting a token out leaves its table.
    pub fn unused_limits(&self) -> Result<Vec<String>, TokenError> {
        Ok(self.with_limits(&self.read()?)?.1)
    }

    /// The holders with their limits, and the warnings about limits that none of them has.
    fn with_limits(&self, contents: &Contents) -> Result<(Vec<Holder>, Vec<String>), TokenError> {
        let path = self.targets()?.1;
        let limits = read_limits(&path)?;
        let tokens: HashSet<_> = contents.holders().map(|it| &it.account).collect();
        let unused = limits.names().filter(|name| !tokens.contains(name));
        let warning = |name| {
            let path = path.display();
            format!("[{name}] in {path} limits nothing: the tokens file has no token of that name")
        };
        let holders = contents.holders().map(|it| limits.apply_to(it));
        Ok((holders.collect(), unused.map(warning).collect()))
    }

    /// Every token, with its limits.
    pub fn views(&self) -> Result<Vec<TokenView>, TokenError> {
        Ok(views(&self.list()?, TokenSource::File))
    }

    /// Creates a token, and the file if there is none. Only its hash is stored, so the caller must
    /// keep the token that this returns.
    pub fn create(&self, account: Account, role: Role) -> Result<Secret, TokenError> {
        self.create_token(&NewToken::new(account, role))
    }

    /// Like [`create`](Self::create), with limits.
    pub fn create_token(&self, token: &NewToken) -> Result<Secret, TokenError> {
        let secret = new_secret();
        let edit = Edit::Create(token.role, token.limits.clone(), secret.clone());
        self.edit(&token.name, &edit).map(|()| secret)
    }

    /// Replaces all of a token's limits.
    pub fn set_limits(&self, account: &Account, limits: &TokenLimits) -> Result<(), TokenError> {
        self.edit(account, &Edit::SetLimits(limits.clone()))
    }

    /// Gives a token a second secret. Both work until one is [dropped](Self::drop_secret).
    pub fn rotate(&self, account: &Account) -> Result<Secret, TokenError> {
        let secret = new_secret();
        self.edit(account, &Edit::AddSecret(secret.clone()))
            .map(|()| secret)
    }

    /// Ends a rotation.
    pub fn drop_secret(&self, account: &Account, age: SecretAge) -> Result<(), TokenError> {
        self.edit(account, &Edit::DropSecret(age))
    }

    /// Removes a token.
    pub fn revoke(&self, account: &Account) -> Result<(), TokenError> {
        self.edit(account, &Edit::Revoke)
    }

    /// Applies `edit`, and replaces each file atomically. A lock on the folder keeps two concurrent
    /// edits from undoing each other.
    fn edit(&self, name: &Account, edit: &Edit) -> Result<(), TokenError> {
        let failed = error_in::<io::Error>(&self.path);
        let (path, limits_path) = self.targets()?;
        let folder = File::open(path.parent().unwrap_or(&path)).map_err(&failed)?;
        folder.lock().map_err(&failed)?;

        let mut contents = match path.try_exists().map_err(&failed)? {
            true => self.read()?,
            false => Contents::default(),
        };
        let mut limits = read_limits(&limits_path)?;
        let own = contents.holders().filter(|it| it.account == *name);
        let own = own.map(|it| limits.apply_to(it)).collect();
        let own = edit
            .apply(name, own, Timestamp::now())
            .map_err(error_in(&self.path))?;
        contents.replace(name, &own);

        let write_tokens = || replace::write(&path, &contents.to_string(), &path).map_err(&failed);
        let new_limits = own.first().map(|it| it.limits.clone()).unwrap_or_default();
        if !limits.set(name, &new_limits) {
            return write_tokens();
        }
        let write_limits = || {
            replace::write(&limits_path, &limits.to_string(), &path).map_err(error_in(&limits_path))
        };
        // Whatever fails in between, no token is ever without its limits.
        match own.is_empty() {
            true => write_tokens().and_then(|()| write_limits()),
            false => write_limits().and_then(|()| write_tokens()),
        }
    }
}

fn read_limits(path: &Path) -> Result<LimitsFile, TokenError> {
    let text = match text::read_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.map_err(error_in(path))?,
    };
    text.parse().map_err(error_in(path))
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use tempfile::TempDir;

    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    fn create(path: &Path, name: &str) -> Result<Secret, TokenError> {
        TokenFile::new(path.to_owned()).create(name.parse().unwrap(), Role::Submitter)
    }

    #[test]
    fn a_new_file_is_private_and_an_old_one_keeps_its_mode() {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("tokens");
        create(&path, "first").unwrap();
        assert_eq!(mode(&path), 0o600);
        fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
        create(&path, "second").unwrap();
        assert_eq!(mode(&path), 0o640);

        let before = fs::read(&path).unwrap();
        create(&path, "second").unwrap_err();
        assert_eq!(fs::read(&path).unwrap(), before);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn limits_under_a_mistyped_name_get_a_warning() {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("tokens");
        create(&path, "acme").unwrap();
        let limits = "[acme]\nweight = 2\n[Acme]\nweight = 3";
        fs::write(path.with_extension("limits"), limits).unwrap();
        let warnings = TokenFile::new(path).unused_limits().unwrap();
        assert!(matches!(&warnings[..], [only] if only.starts_with("[Acme] in ")));
    }

    #[test]
    fn the_temporary_file_is_private_whatever_it_replaces() {
        let folder = TempDir::new().unwrap();
        let [missing, public, dangling] = ["a", "b", "c"].map(|name| folder.path().join(name));
        let everyone = Permissions::from_mode(0o666);
        File::create(&public)
            .unwrap()
            .set_permissions(everyone)
            .unwrap();
        symlink(&missing, &dangling).unwrap();
        for path in [missing, public, dangling] {
            let permissions = replace::open_private(&path)
                .unwrap()
                .metadata()
                .unwrap()
                .permissions();
            assert_eq!(permissions.mode() & 0o777, 0o600, "{}", path.display());
        }
    }

    #[test]
    fn an_edit_through_a_symbolic_link_changes_its_target() {
        let folder = TempDir::new().unwrap();
        let [target, link] = ["target", "link"].map(|name| folder.path().join(name));
        create(&target, "me").unwrap();
        symlink(&target, &link).unwrap();
        (TokenFile::new(link.clone()).revoke(&"me".parse().unwrap())).unwrap();
        assert!(link.is_symlink());
        assert_eq!(mode(&target), 0o600);
        assert!(TokenFile::new(target).list().unwrap().is_empty());
    }

    #[test]
    fn the_limits_are_as_readable_as_the_tokens_and_go_with_their_token() {
        let folder = TempDir::new().unwrap();
        let [path, beside] =
            ["tokens.txt", "tokens.txt.limits"].map(|name| folder.path().join(name));
        create(&path, "first").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
        let (file, mut token) = (
            TokenFile::new(path.clone()),
            NewToken::new("acme".parse().unwrap(), Role::Submitter),
        );
        token.limits.weight = Some(4);
        file.create_token(&token).unwrap();
        file.rotate(&token.name).unwrap();
        assert_eq!(mode(&beside), 0o640);
        let weights = || Vec::from_iter(file.list().unwrap().iter().map(|it| it.limits.weight));
        assert_eq!(weights(), [None, Some(4), Some(4)]);
        // Release 0.1.0 refuses a file with any other line.
        let text = fs::read_to_string(&path).unwrap();
        assert!(
            text.lines()
                .skip(1)
                .all(|line| line.split(' ').count() == 3)
        );

        file.revoke(&token.name).unwrap();
        create(&path, "acme").unwrap();
        assert_eq!(weights(), [None, None]);
    }

    #[test]
    fn concurrent_edits_all_take_effect() {
        let folder = TempDir::new().unwrap();
        let path = &folder.path().join("tokens");
        std::thread::scope(|scope| {
            for number in 0..8 {
                scope.spawn(move || create(path, &format!("token-{number}")).unwrap());
            }
        });
        assert_eq!(TokenFile::new(path.clone()).list().unwrap().len(), 8);
    }
}
