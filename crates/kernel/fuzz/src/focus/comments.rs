//! Tells the lines that hold code from comments and blank lines.

use std::path::Path;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Syntax {
    /// Also that of assembly, Rust and device trees.
    #[default]
    C,
    /// That of Makefiles, Kconfig and scripts.
    Hash,
}

impl Syntax {
    pub fn of(path: &str) -> Self {
        match Path::new(path).extension().and_then(|it| it.to_str()) {
            Some("c" | "h" | "S" | "rs" | "dts" | "dtsi") => Self::C,
            _ => Self::Hash,
        }
    }

    /// Whether each line holds code.
    pub fn code_lines(self, lines: &[impl AsRef<str>], mut in_comment: bool) -> Vec<bool> {
        Vec::from_iter((lines.iter()).map(|line| self.read(line.as_ref(), &mut in_comment)))
    }

    /// `lines` are the start of a file.
    pub fn ends_in_comment(self, lines: &[&str]) -> bool {
        let mut in_comment = false;
        for line in lines {
            self.read(line, &mut in_comment);
        }
        in_comment
    }

    /// For trimmed lines from the middle of a file: a comment ends before any begins, or all of
    /// them have the star that Linux puts in front of a comment's lines.
    pub fn seems_to_start_in_comment(self, lines: &[impl AsRef<str>]) -> bool {
        let lines = || lines.iter().map(AsRef::as_ref);
        let is_starred = |line: &str| line == "*" || line.starts_with("* ") && !line.ends_with(';');
        let starts_inside = match lines().find(|it| it.contains("/*") || it.contains("*/")) {
            Some(line) => !line.contains("/*") && line.ends_with("*/"),
            None => lines().all(is_starred),
        };
        self == Self::C && starts_inside
    }

    /// Returns whether the line holds code.
    fn read(self, line: &str, in_comment: &mut bool) -> bool {
        let (mut rest, mut has_code) = (line.trim(), false);
        if self == Self::Hash {
            return !rest.is_empty() && !rest.starts_with('#');
        }
        loop {
            if *in_comment {
                let Some((_, after)) = rest.split_once("*/") else {
                    return has_code;
                };
                (rest, *in_comment) = (after, false);
            }
            let mut characters = rest.chars();
            match characters.next() {
                None => return has_code,
                Some('/') if rest.starts_with("//") => return has_code,
                Some('/') if rest.starts_with("/*") => {
                    characters.next();
                    *in_comment = true;
                }
                Some(quote @ ('"' | '\'')) => {
                    has_code = true;
                    while let Some(inside) = characters.next().filter(|it| *it != quote) {
                        if inside == '\\' {
                            characters.next();
                        }
                    }
                }
                Some(other) => has_code |= !other.is_whitespace(),
            }
            rest = characters.as_str();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(syntax: Syntax, text: &str) -> Vec<&str> {
        let lines = Vec::from_iter(text.lines());
        let is_code = syntax.code_lines(&lines, syntax.seems_to_start_in_comment(&lines));
        let lines = lines.into_iter().zip(is_code);
        lines.filter(|it| it.1).map(|it| it.0).collect()
    }

    #[test]
    fn only_lines_with_something_outside_comments_hold_code() {
        for (text, expected) in [
            ("a();\n\n// b\n/* c\nd\n*/ e();", &["a();", "*/ e();"][..]),
            (
                "f(\"\\\"/*\", '\"');\n*p = 1;",
                &["f(\"\\\"/*\", '\"');", "*p = 1;"],
            ),
            ("/* a */ /*/ b */\nc; /* d\ne */", &["c; /* d"]),
            ("the end\nof one */\na();", &["a();"]),
            ("* the middle\n*\n* of one", &[]),
            ("* sizeof(a);", &["* sizeof(a);"]),
            ("#define A", &["#define A"]),
        ] {
            assert_eq!(code(Syntax::C, text), expected);
        }
        let rules = "# a\n\nall: b/*\nc:";
        assert_eq!(code(Syntax::of("fs/Makefile"), rules), ["all: b/*", "c:"]);
    }
}
