//! The text of the tokens file.
//!
//! People edit it, so it may have comments and blank lines, and an edit keeps them. Release 0.1.0
//! refuses a file with a comment, or without the header on its first line. So an edit always writes
//! the header first, and never adds a comment.

use std::fmt;
use std::str::FromStr;

use tenfold_common::ids::Account;

use super::Holder;

const HEADER_START: &str = "# tenfold tokens v";
const VERSION: u32 = 1;

/// A line other than the header. Either part may be missing.
struct Line {
    holder: Option<Holder>,
    /// The text after `#`.
    comment: Option<String>,
}

#[derive(Default)]
pub(super) struct Contents {
    has_header: bool,
    lines: Vec<Line>,
}

impl Contents {
    pub fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.lines.iter().filter_map(|line| line.holder.as_ref())
    }

    /// Whether nothing shows that this is a tokens file.
    pub fn is_blank(&self) -> bool {
        !self.has_header && self.holders().next().is_none()
    }

    /// Leaves `name` with just these holders. The lines of those that it had already stay as they are.
    pub fn replace(&mut self, name: &Account, own: &[Holder]) {
        let is_gone =
            |it: &Holder| it.account == *name && own.iter().all(|kept| kept.hash != it.hash);
        self.lines
            .retain(|line| !line.holder.as_ref().is_some_and(is_gone));
        for holder in own {
            if !self
                .holders()
                .any(|it| it.account == *name && it.hash == holder.hash)
            {
                let (holder, comment) = (Some(holder.clone()), None);
                self.lines.push(Line { holder, comment });
            }
        }
    }
}

impl FromStr for Contents {
    type Err = String;

    /// No error quotes a line, because someone may have pasted a token into it.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut contents = Self::default();
        for (line, number) in text.lines().zip(1..) {
            if line.contains('\0') {
                return Err(format!(
                    "line {number} has a zero byte: save the file as UTF-8"
                ));
            }
            // Joining two files can leave a byte order mark at the start of any line.
            let line = line.trim_start_matches('\u{feff}').trim();
            match line.strip_prefix(HEADER_START).map(str::parse) {
                Some(Ok(VERSION)) => contents.has_header = true,
                Some(Ok(other)) => {
                    return Err(format!(
                        "its format is version {other}, and this release reads version {VERSION}"
                    ));
                }
                _ => contents.lines.push(
                    (line.parse())
                        .map_err(|why| format!("line {number} is not NAME ROLE HASH: {why}"))?,
                ),
            }
        }
        Ok(contents)
    }
}

impl FromStr for Line {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let (entry, comment) = match line.split_once('#') {
            Some((entry, comment)) => (entry, Some(comment.to_owned())),
            None => (line, None),
        };
        let holder = match entry.split_whitespace().collect::<Vec<_>>()[..] {
            [] => None,
            [account, role, hash] => Some(Holder {
                account: account.parse().map_err(|error| format!("{error}"))?,
                role: role.to_ascii_lowercase().parse()?,
                limits: Default::default(),
                hash: (hex::decode(hash).ok().and_then(|hash| hash.try_into().ok())).ok_or(
                    "expected a hash of 64 hexadecimal digits, and not the token itself. \
                     `tenfold tokens create` writes the line",
                )?,
            }),
            _ => return Err("expected three words, or a comment that starts with #".to_owned()),
        };
        Ok(Self { holder, comment })
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER_START}{VERSION}")?;
        for Line { holder, comment } in &self.lines {
            let entry = holder.iter().map(|holder| {
                let hash = hex::encode(holder.hash);
                format!("{} {} {hash}", holder.account, holder.role)
            });
            let comment = comment.iter().map(|text| format!("#{text}"));
            writeln!(f, "{}", Vec::from_iter(entry.chain(comment)).join(" "))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn rewriting_keeps_every_token_and_comment(
            text in "(([ \t]{0,2}[a-z]{1,8}[ \t]{1,2}(admin|Worker) [0-9A-F]{64})? ?(#[ -~é]{0,20}[a-z])?\n){0,6}",
        ) {
            let rewritten = text.parse::<Contents>().unwrap().to_string();
            let essence = |text: &str| text.to_lowercase().replace([' ', '\t'], "");
            prop_assert_eq!(essence(&rewritten), essence(&format!("# tenfold tokens v1\n{text}")));
            prop_assert_eq!(rewritten.parse::<Contents>().unwrap().to_string(), rewritten);
        }
    }
}
