//! Finds a marker's place in a file of Linux.

use anyhow::{Context, Result, ensure};
use regex::Regex;

/// Adds `line` to `text`, before the first line of code in `function` that holds `anchor`.
pub fn insert(text: &str, function: &str, anchor: &str, line: &str) -> Result<String> {
    let code = blank_comments(text);
    let name = regex::escape(function);
    let definition = Regex::new(&format!(
        r"(?m)^(?:\w.*[ *])?{name}\([^;{{]*\n\{{((?s:.*?))\n\}}"
    ))?;
    let body = (definition.captures(&code).and_then(|it| it.get(1)))
        .with_context(|| format!("there is no function `{function}`"))?;
    let found =
        (body.as_str().find(anchor)).with_context(|| format!("`{function}` has no `{anchor}`"))?;
    let place = code[..body.start() + found]
        .rfind('\n')
        .map_or(0, |end| end + 1);
    // Anywhere else, as under an `if` without braces, the marker would change what the code does.
    ensure!(
        code[..place].trim_end().ends_with([';', '{', '}'])
            && code[place..].split_whitespace().next() != Some("else"),
        "the line of `{function}` that has `{anchor}` does not begin a statement of a block"
    );
    Ok([&text[..place], line, "\n", &text[place..]].concat())
}

/// Turns comments and the preprocessor's lines into spaces, so that every offset stays.
fn blank_comments(text: &str) -> String {
    let pattern = r#"(?m)"(?:\\.|[^"\\\n])*"|/\*(?s:.*?)\*/|//.*|^#(?:/\*(?s:.*?)\*/|.)*"#;
    let pattern = Regex::new(pattern).expect("the pattern is well formed");
    let blank = |found: &regex::Captures<'_>| -> String {
        if found[0].starts_with('"') {
            return found[0].to_owned();
        }
        let bytes = found[0].bytes();
        bytes
            .map(|it| if it == b'\n' { '\n' } else { ' ' })
            .collect()
    };
    pattern.replace_all(text, blank).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "static int fill(int jar,\n\t\tint lid);\n\n\
        static int refill(int jar)\n{\n\tpour(jar);\n\tlabel(jar);\n}\n\n\
        static int\nfill(int jar,\n     int lid)\n{\n\
        \tsay(\"/*\");\n\t/* We pour é\n\t * first. */\n#ifdef pour\n#endif\n\tpour(jar);\n\
        \tif (lid)\n\t\tseal(jar);\n\telse\n\t\twarn(jar,\n\t\t     spill);\n\tpour(lid);\n}\n\n\
        void shelve(void)\n{\n\tlabel(0);\n}\n";

    #[test]
    fn the_line_goes_before_the_first_code_of_the_definition_that_has_the_anchor() {
        let expected = TEXT.replace("#endif\n", "#endif\nMARK\n");
        assert_eq!(insert(TEXT, "fill", "pour", "MARK").unwrap(), expected);
    }

    #[test]
    fn a_place_that_is_missing_or_would_change_the_code_is_refused() {
        for (function, anchor, cause) in [
            ("empty", "pour", "no function `empty`"),
            ("fill", "label", "`fill` has no `label`"),
            ("fill", "first", "`fill` has no `first`"),
            ("fill", "seal", "does not begin a statement"),
            ("fill", "else", "does not begin a statement"),
            ("fill", "spill", "does not begin a statement"),
        ] {
            let error = insert(TEXT, function, anchor, "MARK").unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
