//! CSV in which a spreadsheet takes no name or label for a formula, a number or a date.

/// A cell that holds text from a user or a worker.
///
/// An apostrophe marks it as text, unless it starts with a letter and is no truth value or date. One also
/// follows each semicolon, since a spreadsheet in much of Europe starts a new cell there.
pub fn text(value: impl ToString) -> String {
    let value = value.to_string();
    let mark = if value.starts_with(char::is_alphabetic) && !is_converted(&value) {
        ""
    } else {
        "'"
    };
    format!("{mark}{}", value.replace(';', ";'"))
}

/// Whether it is like `TRUE`, `Jan 5` or `march1`.
fn is_converted(value: &str) -> bool {
    let word = value
        .split(|it: char| !it.is_alphabetic())
        .next()
        .unwrap_or_default();
    let is_month = word.parse::<chrono::Month>().is_ok() || word.eq_ignore_ascii_case("sept");
    (is_month && word != value) || value.trim().to_lowercase().parse::<bool>().is_ok()
}

/// The rows as CSV, under a header. Each row has a cell for each title.
pub fn csv(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let header = header.iter().map(ToString::to_string).collect();
    for row in std::iter::once(header).chain(rows) {
        writer.write_record(row).expect("the rows have one length");
    }
    let bytes = writer.into_inner().expect("memory takes every write");
    String::from_utf8(bytes).expect("the cells are text")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_marked_only_if_it_would_be_converted() {
        let cells = ["TRUE", "Jan 5", "march1", "may", "marathon-5"].map(text);
        assert_eq!(cells, ["'TRUE", "'Jan 5", "'march1", "may", "marathon-5"]);
    }

    #[test]
    fn a_name_stays_text_whatever_it_looks_like() {
        let names = ["acme", "=1+1", "-x", " @a", "007", "a;=1", "é,\"b\""];
        let written = csv(
            &["name", "jobs"],
            names.map(|it| vec![text(it), "2".to_owned()]),
        );
        let cells = [
            "acme",
            "'=1+1",
            "'-x",
            "' @a",
            "'007",
            "a;'=1",
            "\"é,\"\"b\"\"\"",
        ];
        assert_eq!(written, format!("name,jobs\n{},2\n", cells.join(",2\n")));
    }
}
