//! Keeps text from users, guests and targets from steering a terminal or misleading its reader.

use std::str::Utf8Chunk;

/// Whether a character acts on the text around it: a control, a change of writing direction, or
/// one of Unicode's own line ends.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// The text as one line, with each unsafe character as an escape such as `\n` or `\u{202e}`.
pub fn safe_line(text: &str) -> String {
    escape(text, &[])
}

/// Like [`safe_line`], but keeps line ends and tabs.
pub fn safe_lines(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

/// Applies `make_safe` to what is UTF-8 in the bytes, and writes the rest as `\xNN`.
pub fn safe_bytes(bytes: &[u8], make_safe: fn(&str) -> String) -> String {
    let safe =
        |chunk: Utf8Chunk| make_safe(chunk.valid()) + &chunk.invalid().escape_ascii().to_string();
    bytes.utf8_chunks().map(safe).collect()
}

fn escape(text: &str, kept: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) && !kept.contains(&c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// At most the first `bytes` bytes, cut between characters.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A number and its noun.
pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn controls_and_direction_overrides_become_escapes() {
        let text = "é\x1b[2J\u{202e}cod.exe\u{2066}\t\r\n";
        let start = r"é\u{1b}[2J\u{202e}cod.exe\u{2066}";
        assert_eq!(safe_line(text), format!(r"{start}\t\r\n"));
        assert_eq!(safe_lines(text), format!("{start}\t\n"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn safe_text_is_safe_and_stays_as_it_is(text in any::<Vec<char>>()) {
            let line = safe_line(&String::from_iter(text));
            prop_assert!(!line.contains(is_unsafe));
            prop_assert_eq!(safe_line(&line), line);
        }
    }
}
