//! Numbers as people read them.

use std::time::{Duration, SystemTime};

pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// With a decimal only where it matters.
pub fn amount(number: f64) -> String {
    match number < 10.0 && number.fract() != 0.0 {
        true => format!("{number:.1}"),
        false => count(number.round() as u64),
    }
}

/// `None` where there is nothing to take a part of.
pub fn ratio(part: f64, whole: f64) -> Option<f64> {
    Some(part / whole).filter(|ratio| ratio.is_finite())
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or("–".into(), |share| format!("{:.1}%", share * 100.0))
}

/// In its two largest units, such as `2h 5m`. Under a minute, with a fraction if it has one.
pub fn span(seconds: f64) -> String {
    if seconds < 60.0 && seconds.fract() != 0.0 {
        let decimals = if seconds < 1.0 { 3 } else { 1 };
        return format!("{seconds:.decimals$}s");
    }
    let exact = humantime::format_duration(Duration::from_secs(seconds as u64)).to_string();
    exact.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// From seconds since 1970.
pub fn ago(time: u64) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{} ago", span(now.as_secs().saturating_sub(time) as f64))
}

pub fn shorten(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
