//! Telling from an input's keys which reader should get it.

use super::json;
use crate::spec::Kind;

/// What a JSON text is meant to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recognised {
    /// A C1 in one of its forms, or else nothing that we know.
    C1,
    /// A [`super::Request`], and its kind if `proof_kind` names one.
    Request(Option<Kind>),
    /// SnapDeals in Curio's proof market.
    CurioSnap,
    /// Damocles's `snap_prove` task.
    DamoclesSnap,
    /// The same, inside the line that Damocles sends to a processor.
    DamoclesSnapLine,
}

impl Recognised {
    /// Stops at the first key that decides, so it reads little of most inputs. The text may be
    /// damaged or cut short: the reader reports that.
    pub fn of(text: &[u8]) -> Recognised {
        let (decided, guess) = decide(text, true);
        decided.unwrap_or(guess)
    }

    /// Whether a key shows it to be a C1, which [`Recognised::of`] also says when in doubt.
    pub fn is_surely_c1(text: &[u8]) -> bool {
        decide(text, true).0 == Some(Recognised::C1)
    }

    /// The kind of proof, which is PoRep when in doubt.
    pub fn kind(self) -> Kind {
        match self {
            Recognised::C1 | Recognised::Request(None) => Kind::PoRep,
            Recognised::Request(Some(kind)) => kind,
            Recognised::CurioSnap | Recognised::DamoclesSnap | Recognised::DamoclesSnapLine => {
                Kind::Snap
            }
        }
    }
}

/// What the first deciding key says, if there is one, and the best guess from the keys before it.
fn decide(text: &[u8], is_outermost: bool) -> (Option<Recognised>, Recognised) {
    let mut guess = Recognised::C1;
    let decided = json::find_key(text, |key, value| {
        match (key, value) {
            ("proof_kind", _) if is_outermost && let Some(kind) = quoted_kind(value) => {
                return Some(Recognised::Request(Some(kind)));
            }
            // A C1 has `vanilla_proofs` too, but there it is an object.
            ("proof_kind", _) | ("vanilla_proofs", [b'[', ..]) => {
                guess = Recognised::Request(None);
            }
            ("vanilla_proofs" | "PoRep" | "c1out", [b'{', ..])
            | ("PoRep" | "c1out" | "Phase1Out" | "Commit1Out", [b'"', ..]) => {
                return Some(Recognised::C1);
            }
            // Curio proves the PoRep of a request that has both.
            ("Snap", [b'{', ..]) => guess = Recognised::CurioSnap,
            ("vannilla_proofs", _) if is_outermost => return Some(Recognised::DamoclesSnap),
            ("vannilla_proofs", _) => return Some(Recognised::DamoclesSnapLine),
            // Damocles wraps a task in a line. Any form might also have a stray key of that name.
            ("task", _) if is_outermost => return decide(value, false).0,
            _ => {}
        }
        None
    });
    (decided.ok().flatten(), guess)
}

/// The kind, other than PoRep, that the JSON string at the start of `text` names.
fn quoted_kind(text: &[u8]) -> Option<Kind> {
    let name = text
        .strip_prefix(b"\"")?
        .split(|&byte| byte == b'"')
        .next()?;
    let kind = str::from_utf8(name).ok()?.parse().ok()?;
    (kind != Kind::PoRep).then_some(kind)
}
