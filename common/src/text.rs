//! Keeps text from users and workers harmless in logs and terminals.

use std::error::Error;

/// Whether `c` prints as itself: it is not a control code, a line break or a bidirectional override.
pub(crate) fn is_printable(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` as one printable line of at most `max` characters, and an ellipsis if it was longer.
pub fn plain(text: &str, max: usize) -> String {
    let mut chars = text.chars().map(|c| if is_printable(c) { c } else { ' ' });
    let mut line: String = chars.by_ref().take(max).collect();
    if chars.next().is_some() {
        line.push('…');
    }
    line
}

/// An error and its causes on one line, leaving out causes that the line already quotes.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    plain(&line, 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_become_spaces_and_long_text_is_cut() {
        assert_eq!(plain("a\n\u{1b}[2J\u{202e}é", 20), "a  [2J é");
        assert_eq!(plain("ééé", 2), "éé…");
        assert_eq!(plain("éé", 2), "éé");
    }
}
