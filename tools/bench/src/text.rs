//! Numbers, names and errors as the benchmark prints them.

use clap::ValueEnum;

/// About three significant digits, or a whole number with its thousands marked.
pub fn number(value: f64) -> String {
    if !value.is_finite() {
        return "unknown".to_owned();
    }
    if value.fract() != 0.0 && value < 100.0 {
        let decimals = match value {
            ..1.0 => 3,
            ..10.0 => 2,
            _ => 1,
        };
        return format!("{value:.decimals$}");
    }
    let mut digits = format!("{value:.0}");
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

/// The word that stands for `value` on the command line.
pub fn value_name(value: impl ValueEnum) -> String {
    let word = value.to_possible_value();
    word.map(|it| it.get_name().to_owned()).unwrap_or_default()
}

pub fn print_error(error: &anyhow::Error) {
    let text = base::text::safe_lines(&format!("{error:#}"));
    eprintln!("error: {text}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_grouped() {
        let shown = [0.0, 0.0312, 4.256, 48.26, 187.4, 7400.0, 1_234_567.0].map(number);
        assert_eq!(
            shown,
            ["0", "0.031", "4.26", "48.3", "187", "7,400", "1,234,567"]
        );
    }
}
