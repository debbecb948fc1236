//! Keeping two bugs in one function apart. The first to be met has the plain title, which survives
//! edits to the program, and each later one has the title with its place.

use env::fault::Report;
use rustc_hash::FxHashMap;

/// A pattern for output can match without end, and so may a wild pointer be used.
const MAX_PLACES: usize = 32;

#[derive(Default)]
pub struct Titles(FxHashMap<String, Places>);

/// The exact titles that share a plain one.
#[derive(Default)]
struct Places {
    first: Option<String>,
    later: Vec<String>,
}

impl Titles {
    /// Takes note of a stored finding, and of its report if it has recurred.
    pub fn restore(&mut self, title: &str, report: Option<&Report>) {
        let (plain, exact) = report.map_or((title, title), |it| (&it.title, &it.exact_title));
        let places = self.0.entry(plain.to_owned()).or_default();
        if title == plain {
            places.first = Some(exact.to_owned())
        } else {
            places.later.push(exact.to_owned())
        }
    }

    /// Gives a report the title of its finding.
    pub fn assign(&mut self, report: &mut Report) {
        let (Places { first, later }, exact) = (
            self.0.entry(report.title.clone()).or_default(),
            &report.exact_title,
        );
        if !later.contains(exact) {
            if first.get_or_insert_with(|| exact.clone()) == exact || later.len() >= MAX_PLACES {
                return;
            }
            later.push(exact.clone());
        }
        report.text = report.text.replacen(&report.title, exact, 1);
        report.title = exact.clone();
    }
}
