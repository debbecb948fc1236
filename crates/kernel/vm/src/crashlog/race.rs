//! The title of a data race, which is the same whichever side noticed it.

use crate::crashlog::headline::Shape;
use crate::crashlog::{frames, pattern};

/// How the title of each of KCSAN's reports begins.
pub const RACE: &str = "KCSAN: ";

/// Such as `f / g`. `messages` start with the headline.
pub(super) fn functions(messages: &[&str]) -> Option<String> {
    let named = messages.first()?.split_once(" in ")?.1.split(" / ");
    let symbols = named.filter_map(|it| it.split(['.', '+', ' ']).next());
    let mut names = Vec::from_iter(symbols.map(frames::readable));

    // The headline may name a helper, such as memcpy, which unrelated races share.
    let access = pattern!(r" to 0x[0-9a-f]+ of \d+ bytes by .* on cpu \d+:$");
    let sides = messages.split(|it| access.is_match(it)).skip(1);
    let guilty = Vec::from_iter(sides.filter_map(|it| frames::guilty(Shape::Listed, it)));
    if guilty.len() == names.len() {
        names = guilty;
    }
    names.sort();
    Some(names.join(" / "))
}
